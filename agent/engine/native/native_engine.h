#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "agent/engine/engine.h"
#include "common/host_port.h"
#include "proto/config.pb.h"

namespace prometheus {
class Registry;
}  // namespace prometheus

namespace tandem::agent {

// Which of an instance's pods this is.
struct PodIdentity {
  std::string instance;
  // Pod 0 leads.
  uint32_t index = 0;
  // For a follower. Its name may not resolve yet.
  HostPort leader;
};

// Starts the pod's ranks. The calling thread must last as long as the engine, and the configuration
// and the registry must outlive it.
Result<std::unique_ptr<Engine>> LaunchNativeEngine(const v1::AgentConfig& config,
                                                   const PodIdentity& pod,
                                                   prometheus::Registry& registry);

}  // namespace tandem::agent
