#include "operator/plan/upkeep.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "operator/api/parse.h"
#include "operator/kube/fields.h"
#include "operator/plan/actions.h"
#include "operator/plan/scaling.h"

namespace tandem::plan {
namespace {

using nlohmann::json;

// Null if it is not stored.
json LastAcceptedSpec(const json& status, const Observed& observed) {
  const std::string name = kube::TextAt(status, {"rendering"});
  for (const ObservedConfigMap& config_map : observed.config_maps) {
    if (config_map.meta.key.name == name && config_map.stored_rendering) {
      const Result<json> stored = kube::ParseObject(*config_map.stored_rendering);
      return stored.ok() ? kube::At(*stored, {"spec"}) : json();
    }
  }
  return nullptr;
}

}  // namespace

Plan PlanUpkeep(const json& deployment, const Observed& observed, const Renderer& renderer,
                kube::WallTime now) {
  const json& status = kube::At(deployment, {"status"});
  json spec = LastAcceptedSpec(status, observed);
  if (!spec.is_object()) {
    return {};
  }
  for (const api::Role role : api::kRoles) {
    const json& count = kube::At(status, {api::RoleName(role), "desiredReplicas"});
    if (count.is_null()) {
      return {};
    }
    if (FindScaler(observed, role) == nullptr) {
      spec.merge_patch({{api::RoleName(role), {{"replicas", count}}}});
    }
  }
  spec.merge_patch({{"rollout", {{"paused", true}}}});
  json accepted = deployment;
  accepted["spec"] = std::move(spec);
  const api::Parsed parsed = api::ParsePDDeployment(accepted, renderer.scenes);
  if (!parsed.deployment) {
    return {};
  }
  Intent intent = ResolveIntent(accepted, *parsed.deployment, observed, renderer);
  if (!intent.to_store.is_null()) {
    return {};
  }
  // The accepted adapters are not stored, but the pods have them.
  intent.rendering.adapters.reset();
  Plan plan = PlanActions(intent, observed, ReadRecoveries(status), now);
  // What these were asked to be is not stored.
  std::erase_if(plan.actions, [](const Action& action) {
    return action.resource == kube::kServices || action.resource == kube::kNetworkPolicies;
  });
  return plan;
}

}  // namespace tandem::plan
