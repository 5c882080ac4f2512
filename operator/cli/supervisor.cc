#include "operator/cli/supervisor.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "common/exit_code.h"
#include "common/files.h"

namespace tandem::cli {
namespace {

constexpr auto kTick = std::chrono::milliseconds(50);
// Tandem's programs exit at once on SIGINT; this is for one that is frozen.
constexpr auto kStopTimeout = std::chrono::seconds(5);
// A pipe's capacity, so one read empties it.
constexpr std::size_t kReadBytes = 65536;

bool IsIgnored(int number) {
  struct sigaction action {};
  return sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

// The agent looks for the worker on PATH, and must find the one of the same build.
void PutFolderOnPath(const std::filesystem::path& program,
                     std::map<std::string, std::string>& environment) {
  if (!program.has_parent_path()) {
    return;
  }
  const char* inherited = std::getenv("PATH");
  environment.try_emplace("PATH", inherited != nullptr ? inherited : "/usr/bin:/bin");
  environment["PATH"].insert(0, program.parent_path().string() + ":");
}

// A killed agent's workers are killed by the kernel in turn, and pass to us.
void ReapOrphans(TimePoint deadline) {
  while (waitpid(-1, nullptr, WNOHANG) >= 0 && Now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

int ExitCodeFor(const ExitStatus& child) {
  return child.code == kExitBadModel ? kExitBadModel : kExitFailure;
}

}  // namespace

StopSignals::StopSignals()
    : ignores_hangup_(IsIgnored(SIGHUP)), waiter_({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD}) {}

Interruption StopSignals::WaitUntil(TimePoint deadline) const {
  const auto number = waiter_.WaitUntil(deadline);
  if (!number || *number == SIGCHLD || (*number == SIGHUP && ignores_hangup_)) {
    return std::nullopt;
  }
  return Ending{.exit_code = 128 + *number, .message = "stopped", .requested = true};
}

Supervisor::Supervisor(const StopSignals& signals, const ScratchFolder& scratch, Console& console,
                       bool show_logs)
    : signals_(signals), scratch_(scratch), console_(console), show_logs_(show_logs) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

Supervisor::~Supervisor() {
  for (const Server& server : servers_) {
    server.process.Signal(SIGINT);
  }
  const TimePoint deadline = After(kStopTimeout);
  for (Server& server : servers_) {
    server.process.WaitUntil(deadline);
    ReadOutput(server);
  }
  servers_.clear();
  ReapOrphans(After(kStopTimeout));
}

Interruption Supervisor::RunStep(const Launch& launch) {
  auto process = Spawn(launch, STDERR_FILENO);
  if (!process.ok()) {
    return Ending{kExitFailure, process.error().message};
  }
  std::optional<ExitStatus> status;
  while (!(status = process->Poll())) {
    if (auto ending = Pause()) {
      // SIGINT lets it remove its half-written files.
      process->Stop(SIGINT, kStopTimeout);
      return ending;
    }
  }
  if (status->code == kExitOk) {
    return std::nullopt;
  }
  const bool has_explained = !CauseOfDeath(launch.name).empty();
  return Ending{ExitCodeFor(*status),
                has_explained ? "" : launch.program + " " + status->Describe()};
}

Result<pid_t> Supervisor::StartServer(const Launch& launch) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return ErrnoError("cannot make a pipe");
  }
  UniqueFd reader(ends[0]);
  const UniqueFd writer(ends[1]);
  fcntl(reader.get(), F_SETFL, O_NONBLOCK);
  TANDEM_ASSIGN_OR_RETURN(ChildProcess process, Spawn(launch, writer.get()));
  servers_.push_back({launch.name, std::move(process), std::move(reader), ChildLog(launch.name)});
  return servers_.back().process.pid();
}

Interruption Supervisor::WaitFor(const std::string& what, Duration timeout,
                                 const std::function<bool()>& done) {
  const TimePoint deadline = After(timeout);
  do {
    if (auto ending = Pause()) {
      return ending;
    }
    if (done()) {
      return std::nullopt;
    }
  } while (Now() < deadline);
  return Ending{kExitFailure, fmt::format("waited {:.0f} s for {}; --verbose shows the logs",
                                          ToSeconds(timeout), what)};
}

Ending Supervisor::WaitForEnding() {
  while (true) {
    if (auto ending = Pause()) {
      return *ending;
    }
  }
}

Result<ChildProcess> Supervisor::Spawn(const Launch& launch, int output_fd) const {
  const UniqueFd no_input(open("/dev/null", O_RDONLY | O_CLOEXEC));
  ProcessSpec spec;
  spec.command = launch.arguments;
  spec.command.insert(spec.command.begin(), SiblingProgram(launch.program));
  spec.command.push_back("--termination-log=" + TerminationLog(launch.name));
  for (const api::EnvVar& variable : launch.env) {
    spec.environment[variable.name] = variable.value;
  }
  PutFolderOnPath(spec.command.front(), spec.environment);
  spec.descriptors = {
      {STDIN_FILENO, no_input.get()}, {STDOUT_FILENO, output_fd}, {STDERR_FILENO, output_fd}};
  return ChildProcess::Spawn(spec);
}

std::string Supervisor::TerminationLog(const std::string& name) const {
  return scratch_.PathOf(name + ".cause");
}

std::string Supervisor::CauseOfDeath(const std::string& name) const {
  const auto cause = ReadFile(TerminationLog(name), kReadBytes);
  return cause.ok() ? *cause : "";
}

void Supervisor::ReadOutput(Server& server) {
  std::array<char, kReadBytes> buffer;
  const ssize_t count = read(server.output.get(), buffer.data(), buffer.size());
  if (count <= 0) {
    return;
  }
  const std::string lines = server.log.Append({buffer.data(), static_cast<std::size_t>(count)});
  if (show_logs_) {
    console_.Print(lines);
  }
}

Interruption Supervisor::Pause() {
  if (auto ending = signals_.WaitUntil(After(kTick))) {
    return ending;
  }
  for (Server& server : servers_) {
    const auto status = server.process.Poll();
    ReadOutput(server);
    if (!status) {
      continue;
    }
    if (const std::string cause = CauseOfDeath(server.name); !cause.empty()) {
      return Ending{ExitCodeFor(*status), server.name + " failed: " + cause};
    }
    if (!show_logs_) {
      console_.Print(server.log.Tail());
    }
    return Ending{ExitCodeFor(*status), server.name + " " + status->Describe()};
  }
  return std::nullopt;
}

}  // namespace tandem::cli
