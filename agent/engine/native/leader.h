#pragma once

#include "agent/engine/native/native_engine.h"

namespace tandem::agent {

// The engine of an instance's first pod: it gathers the followers, drives every rank and serves the
// requests.
Result<std::unique_ptr<Engine>> LaunchLeader(const v1::AgentConfig& config,
                                             const std::string& instance,
                                             prometheus::Registry& registry);

}  // namespace tandem::agent
