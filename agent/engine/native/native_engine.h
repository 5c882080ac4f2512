#pragma once

#include <memory>

#include "agent/engine/engine.h"
#include "proto/config.pb.h"

namespace prometheus {
class Registry;
}  // namespace prometheus

namespace tandem::agent {

// Starts the rank and returns while it loads the model. The calling thread must last as long as the
// engine, and the registry must outlive it.
Result<std::unique_ptr<Engine>> LaunchNativeEngine(const v1::AgentConfig& config,
                                                   prometheus::Registry& registry);

}  // namespace tandem::agent
