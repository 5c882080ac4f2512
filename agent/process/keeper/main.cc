// tandem-keeper stands between an agent and a program, and sees to it that none of the program's
// descendants outlives either:
//
//   tandem-agent ── outer keeper ── inner keeper ── program ── ...
//
// Both keepers are subreapers, so the tree's orphans stay in the tree whatever session they join,
// and nothing else gets into it. There are two so that, if one is killed, the other still knows
// exactly which processes to end. This needs no privilege, no cgroup and no pidfd.

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "agent/process/keeper/children.h"
#include "agent/process/keeper/watch.h"
#include "common/exit_code.h"

namespace tandem::keeper {
namespace {

// The program's descriptors are those below the lifeline. Our copies would keep its memory alive
// and its pipes open.
void CloseProgramDescriptors(int lifeline) {
  for (int fd = 0; fd < lifeline; ++fd) {
    close(fd);
  }
}

void KeepProgram(int lifeline, char** command, pid_t outer_keeper) {
  // Apart from the outer keeper, so that no signal to a group kills both.
  setpgid(0, 0);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // Ends a sleep, after which the parent is looked at.
  prctl(PR_SET_PDEATHSIG, SIGCHLD);
  if (getppid() != outer_keeper) {
    return;
  }
  const Report start = StartProgram(command);
  CloseProgramDescriptors(lifeline);
  Send(lifeline, start);
  if (start.kind == Report::Kind::kStarted) {
    WatchProgram(lifeline, start.number, outer_keeper);
  }
}

void Keep(int lifeline, char** command) {
  // A SIGTERM to all of a pod's processes must not end us before the agent has drained.
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  // An inherited "ignore" would make the kernel discard exit statuses.
  std::signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // Replaces the SIGKILL that we were started with. A keeper that was stopped still does its work.
  prctl(PR_SET_PDEATHSIG, SIGCONT);

  const pid_t outer_keeper = getpid();
  const pid_t inner_keeper = fork();
  if (inner_keeper < 0) {
    Send(lifeline, {Report::Kind::kRefused, errno});
  } else if (inner_keeper == 0) {
    KeepProgram(lifeline, command, outer_keeper);
  } else {
    CloseProgramDescriptors(lifeline);
    WatchInnerKeeper(lifeline, inner_keeper);
  }
  KillDescendants();
}

}  // namespace
}  // namespace tandem::keeper

int main(int argc, char** argv) {
  const int lifeline = argc > 2 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : -1;
  if (lifeline <= STDERR_FILENO || fcntl(lifeline, F_SETFD, FD_CLOEXEC) != 0) {
    std::fputs(
        "usage: tandem-keeper DESCRIPTOR PROGRAM [ARGUMENT...]\n"
        "This program is started by tandem-agent.\n",
        stderr);
    return tandem::kExitUsage;
  }
  tandem::keeper::Keep(lifeline, argv + 2);
  return tandem::kExitOk;
}
