#pragma once

#include <algorithm>

#include "agent/engine/engine.h"
#include "agent/executor/topology.h"
#include "proto/pods.pb.h"

namespace tandem::agent {

// A rank's entry in the engine's health, with where it stands in the instance.
inline RankHealth Locate(const Topology& topology, uint32_t rank, pid_t pid) {
  return {.rank = rank,
          .pod = topology.PodOf(rank),
          .dp_rank = topology.GroupOf(rank),
          .tp_rank = rank - topology.RootOf(rank),
          .pid = pid};
}

// What an instance's failure means for the pod that has `own_ranks`. Each pod has its own copy of
// the model, so only those whose ranks could not use theirs blame it.
inline EngineFailure FailureOfPod(const v1::Dismissal& failure, RankRange own_ranks) {
  const std::vector<uint32_t> ranks(failure.ranks().begin(), failure.ranks().end());
  const bool is_ours =
      std::ranges::any_of(ranks, [&](uint32_t rank) { return own_ranks.Contains(rank); });
  using Cause = EngineFailure::Cause;
  return {failure.bad_model() && is_ours ? Cause::kModel : Cause::kRank, failure.failure(), ranks};
}

}  // namespace tandem::agent
