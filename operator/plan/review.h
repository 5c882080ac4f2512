#pragma once

#include <algorithm>
#include <optional>

#include "operator/kube/timestamp.h"

// A plan that depends on the time says when it is to be made again.
namespace tandem::plan {

inline void ReviewBy(std::optional<kube::WallTime> time, std::optional<kube::WallTime>& review_at) {
  if (time) {
    review_at = std::min(review_at.value_or(*time), *time);
  }
}

// If not, the plan is reviewed then.
inline bool HasCome(kube::WallTime time, kube::WallTime now,
                    std::optional<kube::WallTime>& review_at) {
  if (time > now) {
    ReviewBy(time, review_at);
  }
  return time <= now;
}

}  // namespace tandem::plan
