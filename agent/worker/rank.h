#pragma once

#include <vector>

#include "agent/shm/segment.h"
#include "agent/worker/backend.h"

namespace tandem::worker {

// For a rank that is a thread of its agent's process. It comes to own them.
struct RankDescriptors {
  int segment = shm::kSegmentFd;
  // Empty for those that a process inherits.
  std::vector<int> links;
};

// A rank's life: attaches its shared memory, loads the model that the agent
// names, and serves each channel on a thread of its own until the agent closes the rings.
Status ServeRank(const BackendLoader& load_backend, const RankDescriptors& descriptors = {});

}  // namespace tandem::worker
