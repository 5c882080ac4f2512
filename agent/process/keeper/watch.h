#pragma once

#include <sys/types.h>

#include "agent/process/lifeline.h"

// The two keepers' waits. Both sleep until something happens, with SIGCHLD blocked, and return when
// it is time to kill whatever is left.
namespace tandem::keeper {

// A report that nobody hears any more is dropped.
void Send(int lifeline, const Report& report);

// The inner keeper's. It stops the program when asked and reports its ending. It also returns if
// the agent or the outer keeper has gone.
void WatchProgram(int lifeline, pid_t program, pid_t outer_keeper);

// The outer keeper's. It returns if the agent or the inner keeper has gone.
void WatchInnerKeeper(int lifeline, pid_t inner_keeper);

}  // namespace tandem::keeper
