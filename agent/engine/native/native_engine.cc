#include "agent/engine/native/native_engine.h"

#include <fmt/core.h>

#include "agent/engine/native/follower.h"
#include "agent/engine/native/leader.h"
#include "agent/executor/topology.h"

namespace tandem::agent {

Result<std::unique_ptr<Engine>> LaunchNativeEngine(const v1::AgentConfig& config,
                                                   const PodIdentity& pod,
                                                   prometheus::Registry& registry) {
  const uint32_t pods = Topology::Of(config.native()).pods();
  if (pod.index >= pods) {
    return Error{Code::kInvalidArgument,
                 fmt::format("--pod-index is {}, but the instance's pods run from 0 to {}",
                             pod.index, pods - 1)};
  }
  if (pod.index == 0) {
    return LaunchLeader(config, pod.instance, registry);
  }
  if (pod.leader.host.empty()) {
    return Error{Code::kInvalidArgument,
                 fmt::format("pod {} is a follower, so it needs --leader HOST:PORT", pod.index)};
  }
  return LaunchFollower(config, pod);
}

}  // namespace tandem::agent
