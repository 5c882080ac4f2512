#pragma once

#include <dirent.h>
#include <sys/wait.h>

#include <cstdlib>

namespace tandem::keeper {

// Calls `visit` with the pid of each child of this process, dead or alive. No other process can
// get such a pid until we reap the child.
//
// It asks about every process, because not all kernels have /proc/PID/task/TID/children.
template <typename Visitor>
void ForEachChild(const Visitor& visit) {
  DIR* processes = opendir("/proc");
  if (processes == nullptr) {
    return;
  }
  while (const dirent* entry = readdir(processes)) {
    const auto pid = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
    siginfo_t unused{};
    if (pid > 0 && waitid(P_PID, pid, &unused, WEXITED | WNOHANG | WNOWAIT) == 0) {
      visit(pid);
    }
  }
  closedir(processes);
}

}  // namespace tandem::keeper
