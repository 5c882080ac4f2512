#pragma once

#include <algorithm>

#include "agent/executor/topology.h"
#include "agent/health/health.h"

namespace tandem::agent {

// What an instance's failure means for the pod that has `own_ranks`. Each pod has its own copy of
// the model, so only those whose ranks could not use theirs blame it.
inline EngineFailure FailureOfPod(const v1::Dismissal& dismissal, RankRange own_ranks) {
  const bool is_ours = std::ranges::any_of(dismissal.bad_model_ranks(),
                                           [&](uint32_t rank) { return own_ranks.Contains(rank); });
  using Cause = EngineFailure::Cause;
  return {is_ours ? Cause::kModel : Cause::kOther, dismissal.failure()};
}

}  // namespace tandem::agent
