#pragma once

#include "agent/worker/backend.h"
#include "offline/options.h"

namespace tandem::offline {

// The whole command, on the main thread and before any other. Returns the exit code. A rank that is
// a thread of this process uses `load_backend`.
int Run(const Options& options, const worker::BackendLoader& load_backend);

}  // namespace tandem::offline
