#pragma once

#include "agent/worker/backend.h"

namespace tandem::worker {

// A rank's life: attaches the shared memory that it inherited, loads the model that the agent
// names, and serves each channel on a thread of its own until the agent closes the rings.
Status ServeRank(const BackendLoader& load_backend);

}  // namespace tandem::worker
