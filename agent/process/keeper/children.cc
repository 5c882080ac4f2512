#include "agent/process/keeper/children.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "agent/process/each_child.h"
#include "common/unique_fd.h"

namespace tandem::keeper {
namespace {

// `failure_fd` carries errno back if exec fails, and closes if it works.
[[noreturn]] void BecomeProgram(char** command, pid_t keeper, int failure_fd) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != keeper) {
    _exit(1);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execvp(command[0], command);
  const int failure = errno;
  [[maybe_unused]] const ssize_t written = write(failure_fd, &failure, sizeof failure);
  _exit(127);
}

// False if no child is left.
bool ReapWithoutWaiting() {
  pid_t reaped = 0;
  do {
    reaped = waitpid(-1, nullptr, WNOHANG);
  } while (reaped > 0);
  return reaped == 0;
}

}  // namespace

Report StartProgram(char** command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return {Report::Kind::kRefused, errno};
  }
  const UniqueFd reader(ends[0]);
  UniqueFd writer(ends[1]);
  const pid_t keeper = getpid();
  const pid_t program = fork();
  if (program < 0) {
    return {Report::Kind::kRefused, errno};
  }
  if (program == 0) {
    BecomeProgram(command, keeper, writer.get());
  }
  writer.Reset();
  int failure = 0;
  if (read(reader.get(), &failure, sizeof failure) > 0) {
    return {Report::Kind::kRefused, failure};
  }
  return {Report::Kind::kStarted, program};
}

std::optional<Report> ReapEnded(pid_t watched) {
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (pid == watched) {
      return WIFEXITED(status) ? Report{Report::Kind::kExited, WEXITSTATUS(status)}
                               : Report{Report::Kind::kKilled, WTERMSIG(status)};
    }
  }
  return std::nullopt;
}

void KillDescendants() {
  while (ReapWithoutWaiting()) {
    ForEachChild([](pid_t child) {
      kill(child, SIGKILL);
      // Its group too, if it leads one: they need not wait for a parent that is slow to die.
      kill(-child, SIGKILL);
    });
    waitpid(-1, nullptr, 0);
  }
}

}  // namespace tandem::keeper
