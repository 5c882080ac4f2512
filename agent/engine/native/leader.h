#pragma once

#include "agent/engine/native/native_engine.h"
#include "agent/executor/placement.h"

namespace tandem::agent {

// The engine of pod 0, which drives all the instance's ranks.
std::unique_ptr<Engine> MakeLeader(const EngineOptions& options, std::vector<Placement> placements);

}  // namespace tandem::agent
