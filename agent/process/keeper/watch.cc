#include "agent/process/keeper/watch.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "agent/process/keeper/children.h"

namespace tandem::keeper {
namespace {

// From SIGTERM to SIGKILL.
constexpr unsigned kGraceSeconds = 3;

// Set by the handler, which runs only inside Sleep.
volatile std::sig_atomic_t grace_is_over = 0;

void OnSignal(int number) {
  if (number == SIGALRM) {
    grace_is_over = 1;
  }
}

// Sleeps until SIGCHLD, SIGALRM, a hang-up or one of the poll(2) `events`. Gives the lifeline's.
int Sleep(int lifeline, short events) {
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int number : {SIGCHLD, SIGALRM}) {
    std::signal(number, OnSignal);
    sigdelset(&blocked, number);
  }
  pollfd watched{.fd = lifeline, .events = events, .revents = 0};
  return ppoll(&watched, 1, nullptr, &blocked) > 0 ? watched.revents : 0;
}

}  // namespace

void Send(int lifeline, const Report& report) {
  send(lifeline, &report, sizeof report, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void WatchProgram(int lifeline, pid_t program, pid_t outer_keeper) {
  short awaited = POLLRDHUP;
  while (true) {
    const int events = Sleep(lifeline, awaited);
    if ((events & POLLHUP) != 0) {
      return;
    }
    if (const std::optional<Report> ending = ReapEnded(program)) {
      Send(lifeline, *ending);
      return;
    }
    if (getppid() != outer_keeper) {
      Send(lifeline, {Report::Kind::kKilled, SIGKILL});
      return;
    }
    if ((events & POLLRDHUP) != 0) {
      awaited = 0;
      kill(program, SIGTERM);
      kill(program, SIGCONT);
      alarm(kGraceSeconds);
    } else if (grace_is_over != 0) {
      kill(program, SIGKILL);
    }
  }
}

void WatchInnerKeeper(int lifeline, pid_t inner_keeper) {
  while ((Sleep(lifeline, 0) & POLLHUP) == 0) {
    if (const std::optional<Report> ending = ReapEnded(inner_keeper)) {
      if (ending->kind == Report::Kind::kKilled) {
        // The program's parent-death signal.
        Send(lifeline, {Report::Kind::kKilled, SIGKILL});
      }
      return;
    }
  }
}

}  // namespace tandem::keeper
