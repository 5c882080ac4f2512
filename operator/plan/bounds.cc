#include "operator/plan/bounds.h"

#include <algorithm>

namespace tandem::plan {
namespace {

constexpr int kWhole = 100;

int RoundedDown(const api::Amount& amount, int replicas) {
  return amount.is_percent ? amount.value * replicas / kWhole : amount.value;
}

int RoundedUp(const api::Amount& amount, int replicas) {
  return amount.is_percent ? (amount.value * replicas + kWhole - 1) / kWhole : amount.value;
}

}  // namespace

Bounds BoundsOf(const render::Rendering& rendering, api::Role role) {
  const api::Rollout& rollout = rendering.rollout;
  const int replicas = render::RoleOf(rendering, role).replicas;
  const int surge = RoundedUp(rollout.max_surge, replicas);
  // A router holds no device, and a client has no one else to wait with.
  if (role == api::Role::kRouter) {
    return {.replicas = replicas, .ceiling = replicas + std::max(surge, 1), .floor = replicas};
  }
  const int unavailable =
      std::max(RoundedDown(rollout.max_unavailable, replicas), surge > 0 ? 0 : 1);
  return {.replicas = replicas,
          .ceiling = replicas + surge,
          .floor = std::max(replicas - unavailable, 0),
          .partition = std::min(RoundedUp(rollout.partition, replicas), replicas)};
}

}  // namespace tandem::plan
