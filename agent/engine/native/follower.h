#pragma once

#include "agent/engine/native/native_engine.h"

namespace tandem::agent {

// The engine of any pod but the first: it runs its ranks for the leader, and serves no request.
Result<std::unique_ptr<Engine>> LaunchFollower(const v1::AgentConfig& config,
                                               const PodIdentity& pod);

}  // namespace tandem::agent
