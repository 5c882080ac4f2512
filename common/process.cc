#include "common/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <mutex>
#include <set>
#include <thread>

#include "common/unique_fd.h"

namespace tandem {
namespace {

// Polling, because pidfd_open needs Linux 5.3 and many Ascend hosts run 4.19.
constexpr auto kPollInterval = std::chrono::milliseconds(2);
// A process stuck in a driver can outlast SIGKILL. We stop waiting for it after this long.
constexpr auto kKillTimeout = std::chrono::seconds(10);

// The children that a ChildProcess has yet to reap. The mutex is held over each fork, so that no
// child is ever seen without its entry.
std::mutex owned_mutex;
std::multiset<pid_t> owned_pids;

void Disown(pid_t pid) {
  const std::lock_guard lock(owned_mutex);
  owned_pids.extract(pid);
}

std::vector<std::string> MergedEnvironment(const std::map<std::string, std::string>& overrides) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!overrides.contains(std::string(*entry, std::strcspn(*entry, "=")))) {
      entries.emplace_back(*entry);
    }
  }
  for (const auto& [name, value] : overrides) {
    entries.push_back(fmt::format("{}={}", name, value));
  }
  return entries;
}

std::vector<char*> NullTerminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) {
    pointers.push_back(string.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

// Everything that the child needs, made beforehand: between fork and exec it may not allocate.
struct Launch {
  std::vector<char*> arguments;
  std::vector<char*> environment;
  std::vector<std::pair<int, int>> descriptors;
  pid_t parent = 0;
  // Carries errno back if exec fails, and closes if it works.
  int report_fd = -1;
};

void ArrangeDescriptors(Launch& launch) {
  // Move the sources above every target first, so that no dup2 overwrites one.
  const int first_free = launch.descriptors.empty() ? 3 : launch.descriptors.back().first + 3;
  launch.report_fd = fcntl(launch.report_fd, F_DUPFD_CLOEXEC, first_free);
  for (auto& [target, source] : launch.descriptors) {
    source = fcntl(source, F_DUPFD_CLOEXEC, first_free);
  }
  // Asio opens sockets without close-on-exec. The loop is for kernels before 5.11.
  if (close_range(3, ~0U, CLOSE_RANGE_CLOEXEC) != 0) {
    constexpr int kUsualDescriptorLimit = 1024;
    for (int fd = 3; fd < kUsualDescriptorLimit; ++fd) {
      fcntl(fd, F_SETFD, FD_CLOEXEC);
    }
  }
  for (const auto& [target, source] : launch.descriptors) {
    dup2(source, target);
  }
}

[[noreturn]] void BecomeChild(Launch& launch) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != launch.parent) {
    _exit(1);
  }
  ArrangeDescriptors(launch);
  std::signal(SIGPIPE, SIG_DFL);
  std::signal(SIGINT, SIG_DFL);
  // Its group is in the background, where a write to the terminal could otherwise stop it.
  std::signal(SIGTTOU, SIG_IGN);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execvpe(launch.arguments[0], launch.arguments.data(), launch.environment.data());
  const int failure = errno;
  [[maybe_unused]] const ssize_t written = write(launch.report_fd, &failure, sizeof failure);
  _exit(127);
}

}  // namespace

std::string ExitStatus::Describe() const {
  if (signal == 0) {
    return fmt::format("exited with status {}", code);
  }
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("was killed by SIG{}", name)
                         : fmt::format("was killed by signal {}", signal);
}

Result<ChildProcess> ChildProcess::Spawn(const ProcessSpec& spec) {
  if (spec.command.empty()) {
    return Error{Code::kInvalidArgument, "cannot start an empty command"};
  }
  const std::string context = fmt::format("cannot start {}", spec.command[0]);
  std::array<int, 2> report{};
  if (pipe2(report.data(), O_CLOEXEC) != 0) {
    return ErrnoError(context);
  }
  const UniqueFd report_reader(report[0]);
  UniqueFd report_writer(report[1]);
  std::vector<std::string> command = spec.command;
  std::vector<std::string> environment = MergedEnvironment(spec.environment);
  Launch launch{.arguments = NullTerminated(command),
                .environment = NullTerminated(environment),
                .descriptors = {spec.descriptors.begin(), spec.descriptors.end()},
                .parent = getpid(),
                .report_fd = report_writer.get()};

  std::unique_lock lock(owned_mutex);
  // posix_spawn cannot set the parent-death signal, and fork would run gRPC's fork handlers.
  const pid_t pid = _Fork();
  if (pid < 0) {
    return ErrnoError(context);
  }
  if (pid == 0) {
    BecomeChild(launch);
  }
  owned_pids.insert(pid);
  lock.unlock();
  ChildProcess child(pid);
  report_writer.Reset();
  int failure = 0;
  if (TEMP_FAILURE_RETRY(read(report_reader.get(), &failure, sizeof failure)) > 0) {
    errno = failure;
    return ErrnoError(context);
  }
  return child;
}

ChildProcess::ChildProcess(ChildProcess&& other) noexcept
    : pid_(std::exchange(other.pid_, 0)), exit_(other.exit_) {}

ChildProcess& ChildProcess::operator=(ChildProcess&& other) noexcept {
  std::swap(pid_, other.pid_);
  std::swap(exit_, other.exit_);
  return *this;
}

ChildProcess::~ChildProcess() {
  Stop(SIGKILL, Duration::zero());
  if (running()) {
    Disown(pid_);
  }
}

bool ChildProcess::IsOwned(pid_t pid) {
  const std::lock_guard lock(owned_mutex);
  return owned_pids.contains(pid);
}

void ChildProcess::Signal(int number) const {
  if (running()) {
    kill(pid_, number);
  }
}

std::optional<ExitStatus> ChildProcess::WaitUntil(TimePoint deadline) {
  while (running()) {
    // WNOWAIT keeps the pid, and so the group's id, ours until the group has been killed.
    siginfo_t info{};
    if (waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) {
      Abort(ErrnoError("a child was reaped behind its owner's back").message);
    }
    if (info.si_pid == pid_) {
      kill(-pid_, SIGKILL);
      waitpid(pid_, nullptr, 0);
      Disown(pid_);
      exit_ = info.si_code == CLD_EXITED ? ExitStatus{info.si_status, 0}
                                         : ExitStatus{128 + info.si_status, info.si_status};
    } else if (Now() >= deadline) {
      break;
    } else {
      std::this_thread::sleep_for(kPollInterval);
    }
  }
  return exit_;
}

void ChildProcess::Stop(int number, Duration grace) {
  Signal(number);
  if (!WaitUntil(After(grace))) {
    Signal(SIGKILL);
    WaitUntil(After(kKillTimeout));
  }
}

}  // namespace tandem
