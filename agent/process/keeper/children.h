#pragma once

#include <sys/types.h>

#include <optional>

#include "agent/process/lifeline.h"

namespace tandem::keeper {

// Runs the null-terminated command in a process group of its own. The kernel kills it if we die.
// The report is kStarted or kRefused.
Report StartProgram(char** command);

// Reaps the children that have ended, and says how `watched` did if it is one of them.
std::optional<Report> ReapEnded(pid_t watched);

// Returns when no descendant is left. The caller is a subreaper, so each generation becomes its
// children when the one before has died.
void KillDescendants();

}  // namespace tandem::keeper
