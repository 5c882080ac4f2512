#pragma once

#include "agent/executor/placement.h"
#include "offline/options.h"

namespace tandem::offline {

// The whole command, on the main thread and before any other. Returns the exit code.
int Run(const Options& options, const agent::RankMain& in_process);

}  // namespace tandem::offline
