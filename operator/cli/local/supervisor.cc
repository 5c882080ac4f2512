#include "operator/cli/local/supervisor.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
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
  return Ending{.exit_code = 128 + *number, .message = "stopped"};
}

Supervisor::Supervisor(const StopSignals& signals, const ScratchFolder& scratch, Console& console,
                       bool show_logs)
    : signals_(signals), scratch_(scratch), console_(console), show_logs_(show_logs) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

Supervisor::~Supervisor() {
  for (const auto& [name, server] : servers_) {
    server.process.Signal(SIGINT);
  }
  const TimePoint deadline = After(kStopTimeout);
  for (auto& [name, server] : servers_) {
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
    if (auto ending = signals_.WaitUntil(After(kTick))) {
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
  unlink(TerminationLog(launch.name).c_str());
  TANDEM_ASSIGN_OR_RETURN(ChildProcess process, Spawn(launch, writer.get()));
  const pid_t pid = process.pid();
  servers_.emplace(launch.name,
                   Server{std::move(process), std::move(reader), ChildLog(launch.name)});
  return pid;
}

void Supervisor::Signal(const std::string& name, int number) const {
  if (const auto found = servers_.find(name); found != servers_.end()) {
    found->second.process.Signal(number);
  }
}

Interruption Supervisor::WaitFor(const std::string& what, Duration timeout,
                                 const std::function<bool()>& done) {
  const TimePoint deadline = After(timeout);
  do {
    if (auto ending = Tick()) {
      return ending;
    }
    if (auto ending = EndIfAnyDied()) {
      return ending;
    }
    if (done()) {
      return std::nullopt;
    }
  } while (Now() < deadline);
  return Ending{kExitFailure, fmt::format("waited {:.0f} s for {}; --verbose shows the logs",
                                          ToSeconds(timeout), what)};
}

Interruption Supervisor::Tick() {
  if (auto ending = signals_.WaitUntil(After(kTick))) {
    return ending;
  }
  for (auto& [name, server] : servers_) {
    server.exit = server.process.Poll();
    ReadOutput(server);
  }
  ReapEndedOrphans();
  return std::nullopt;
}

std::optional<Death> Supervisor::TakeDeath(const std::string& name) {
  const auto found = servers_.find(name);
  if (found == servers_.end()) {
    return std::nullopt;
  }
  const Server& server = found->second;
  if (!server.exit) {
    return std::nullopt;
  }
  Death death = {*server.exit, CauseOfDeath(name), server.log.LastLines()};
  servers_.erase(found);
  return death;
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

void Supervisor::ReapEndedOrphans() const {
  while (true) {
    siginfo_t info{};
    waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT);
    const auto has_pid = [&](const auto& entry) {
      return entry.second.process.pid() == info.si_pid;
    };
    // A server that has only just ended is for the next tick.
    if (info.si_pid == 0 || std::ranges::any_of(servers_, has_pid)) {
      return;
    }
    waitpid(info.si_pid, nullptr, 0);
  }
}

Interruption Supervisor::EndIfAnyDied() {
  Interruption ending;
  std::string tail;
  for (const auto& [name, server] : servers_) {
    // An agent whose ranks refused the model says more than the others, which end with it.
    if (!server.exit || (ending && server.exit->code != kExitBadModel)) {
      continue;
    }
    const std::string cause = CauseOfDeath(name);
    const std::string how = cause.empty() ? server.exit->Describe() : "failed: " + cause;
    ending = Ending{ExitCodeFor(*server.exit), fmt::format("{} {}", name, how)};
    tail = cause.empty() && !show_logs_ ? server.log.Tail() : "";
  }
  console_.Print(tail);
  return ending;
}

}  // namespace tandem::cli
