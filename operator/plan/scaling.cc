#include "operator/plan/scaling.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "operator/kube/fields.h"
#include "operator/plan/census.h"

namespace tandem::plan {
namespace {

// The pods alone would also count a rollout's surge, and miss an instance that was just lost.
int64_t CountInForce(api::Role role, const nlohmann::json& status, const Observed& observed) {
  if (const int64_t last = kube::NumberAt(status, {api::RoleName(role), "desiredReplicas"});
      last > 0) {
    return last;
  }
  const Census census(render::Rendering(), observed.pods);
  return std::max<int64_t>(std::ssize(census.Of(role).outgoing), 1);
}

}  // namespace

const ObservedScaler* FindScaler(const Observed& observed, api::Role role) {
  const auto found = std::ranges::find_if(observed.scalers, [&](const ObservedScaler& scaler) {
    return scaler.meta.key.name ==
           fmt::format("{}-{}", scaler.meta.controller.name, api::RoleName(role));
  });
  return found == observed.scalers.end() ? nullptr : &*found;
}

void TakeCountsFromScalers(const nlohmann::json& status, const Observed& observed,
                           render::Rendering& rendering) {
  for (const api::Role role : api::kEngineRoles) {
    render::RoleRendering& pods = render::RoleOf(rendering, role);
    if (pods.scaler.is_null()) {
      continue;
    }
    const ObservedScaler* scaler = FindScaler(observed, role);
    const int64_t asked = scaler != nullptr && !scaler->meta.deleting
                              ? scaler->replicas
                              : CountInForce(role, status, observed);
    pods.replicas = static_cast<int>(
        std::clamp<int64_t>(asked, 0, api::kMaxPodsInRole / pods.pods_per_replica));
    pods.scaler["spec"]["replicas"] = pods.replicas;
  }
}

}  // namespace tandem::plan
