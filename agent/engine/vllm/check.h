#pragma once

#include <atomic>
#include <memory>

#include "agent/engine/external/driver.h"
#include "proto/config.pb.h"

namespace tandem::agent::vllm {

// The requests that the agent has sent the leader's server, and that it has yet to finish.
using RequestCount = std::atomic<uint32_t>;

// The leader's server answers for all the ranks. The references must outlive the check.
std::unique_ptr<ServerCheck> MakeCheck(const v1::AgentConfig& config, const HostPort& address,
                                       const RequestCount& in_flight);

}  // namespace tandem::agent::vllm
