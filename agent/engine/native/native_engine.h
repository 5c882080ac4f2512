#pragma once

#include <cstdint>
#include <functional>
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

// The references must outlive the engine.
struct NativeOptions {
  const v1::AgentConfig& config;
  PodIdentity pod;
  prometheus::Registry& registry;
  // Asks for Supervise and Probe without delay. Any thread may call it.
  std::function<void()> wake;
};

// The calling thread must last as long as the engine.
Result<std::unique_ptr<Engine>> MakeNativeEngine(const NativeOptions& options);

}  // namespace tandem::agent
