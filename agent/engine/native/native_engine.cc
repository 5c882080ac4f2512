#include "agent/engine/native/native_engine.h"

#include "agent/engine/native/leader.h"
#include "agent/engine/native/pod_ranks.h"
#include "agent/engine/pod/follower.h"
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

Result<std::unique_ptr<Engine>> MakeNativeEngine(const EngineOptions& options) {
  const v1::NativeConfig& native = options.config.native();
  const Topology topology = Topology::Of(native);
  const PodIdentity& pod = options.pod;
  const uint32_t cpus = UsableCpuCount();
  TANDEM_ASSIGN_OR_RETURN(
      std::vector<Placement> placements,
      PlaceRanks(native, topology.Pod(pod.index).first, cpus, OwnEnvironment()));
  WarnOfTooFewCpus(native, cpus, placements.front().threads);
  if (pod.index == 0) {
    return std::unique_ptr<Engine>(MakeLeader(options, std::move(placements)));
  }
  return MakeFollower(options, [&](PodListener& listener) {
    return std::make_unique<PodRanks>(native, pod.index, placements, listener, options.wake);
  });
}

}  // namespace tandem::agent
