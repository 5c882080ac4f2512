#pragma once

#include "agent/shm/segment.h"
#include "agent/worker/backend.h"

namespace tandem::worker {

// A rank's life: loads the model that the agent names, then serves each channel on a thread of its
// own until the agent closes the rings.
Status ServeRank(const shm::Segment& segment, const BackendLoader& load_backend);

}  // namespace tandem::worker
