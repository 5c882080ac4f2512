#include "agent/engine/native/native_engine.h"

#include <fmt/core.h>

#include "agent/engine/native/follower.h"
#include "agent/engine/native/leader.h"
#include "agent/executor/cpu_count.h"
#include "agent/executor/topology.h"
#include "common/log.h"

namespace tandem::agent {
namespace {

void WarnOfTooFewCpus(const v1::NativeConfig& config, uint32_t cpus, uint32_t threads) {
  const uint32_t ranks = Topology::Of(config).ranks_per_pod;
  if (ranks > cpus) {
    log::Warn("the pod has {} CPUs for {} ranks, which will wait for each other", cpus, ranks);
  } else if (config.threads() > threads) {
    log::Warn("threads is {}, but the pod's {} CPUs leave {} for each rank", config.threads(), cpus,
              threads);
  }
}

}  // namespace

Result<std::unique_ptr<Engine>> MakeNativeEngine(const NativeOptions& options) {
  const v1::NativeConfig& native = options.config.native();
  const Topology topology = Topology::Of(native);
  const PodIdentity& pod = options.pod;
  if (pod.index >= topology.pods()) {
    return Error{Code::kInvalidArgument,
                 fmt::format("--pod-index is {}, but the instance's pods run from 0 to {}",
                             pod.index, topology.pods() - 1)};
  }
  if (pod.index > 0 && pod.leader.host.empty()) {
    return Error{Code::kInvalidArgument,
                 fmt::format("pod {} is a follower, so it needs --leader HOST:PORT", pod.index)};
  }
  const uint32_t cpus = UsableCpuCount();
  TANDEM_ASSIGN_OR_RETURN(
      std::vector<Placement> placements,
      PlaceRanks(native, topology.Pod(pod.index).first, cpus, OwnEnvironment()));
  WarnOfTooFewCpus(native, cpus, placements.front().threads);
  return pod.index == 0 ? MakeLeader(options, std::move(placements))
                        : MakeFollower(options, std::move(placements));
}

}  // namespace tandem::agent
