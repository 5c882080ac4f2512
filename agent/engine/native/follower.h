#pragma once

#include "agent/engine/native/native_engine.h"
#include "agent/executor/placement.h"

namespace tandem::agent {

// The engine of any other pod than 0, which runs its ranks for the leader.
std::unique_ptr<Engine> MakeFollower(const NativeOptions& options,
                                     std::vector<Placement> placements);

}  // namespace tandem::agent
