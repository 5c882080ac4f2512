#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "common/host_port.h"
#include "proto/config.pb.h"

namespace prometheus {
class Registry;
}  // namespace prometheus

namespace tandem::agent {

// Which of an instance's pods this is, and where.
struct PodIdentity {
  std::string instance;
  // Pod 0 leads.
  uint32_t index = 0;
  // For a follower. Its name may not resolve yet.
  HostPort leader;
  // Has a file for each annotation that the agent reads. Empty for none.
  std::string info_folder;

  // The rest is for external engines.
  std::string ip;
  std::string host_ip;
  // Names for the leaders of the deployment's instances.
  std::vector<HostPort> peers;
};

// The references must outlive the engine.
struct EngineOptions {
  const v1::AgentConfig& config;
  PodIdentity pod;
  prometheus::Registry& registry;
  // Asks for Supervise and Probe without delay. Any thread may call it.
  std::function<void()> wake;
  // Whether the agent's own port demands certificates, so that no other may take requests without.
  bool is_private = false;
};

}  // namespace tandem::agent
