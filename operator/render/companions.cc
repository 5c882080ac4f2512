#include "operator/render/companions.h"

#include <fmt/core.h>

#include <algorithm>

#include "operator/render/labels.h"
#include "operator/render/object.h"

namespace tandem::render {
namespace {

using nlohmann::json;

json Companion(const api::PDDeployment& deployment, api::Role role, std::string_view kind,
               std::string_view api_version) {
  json object = OwnedObject(deployment, kind, api_version);
  object["metadata"]["name"] = fmt::format("{}-{}", deployment.name, api::RoleName(role));
  object["metadata"]["labels"].update(RoleLabels(deployment, role));
  return object;
}

}  // namespace

json Scaler(const api::PDDeployment& deployment, api::Role role) {
  json scaler = Companion(deployment, role, api::kScalerKind, api::kApiVersion);
  scaler["spec"]["replicas"] = api::PodsOf(deployment.spec, role).replicas;
  return scaler;
}

std::string ScalerSelector(std::string_view deployment, api::Role role) {
  return fmt::format("{}={},{}={},{}=true", kDeploymentLabel, deployment, kRoleLabel,
                     api::RoleName(role), kLeaderLabel);
}

json DisruptionBudget(const api::PDDeployment& deployment, api::Role role, int pods) {
  json budget = Companion(deployment, role, "PodDisruptionBudget", "policy/v1");
  budget["spec"] = {
      {"selector", {{"matchLabels", RoleLabels(deployment, role)}}},
      // Otherwise a pod that never gets ready would hold its node for ever.
      {"unhealthyPodEvictionPolicy", "AlwaysAllow"},
  };
  SetBudgetedPods(pods, budget);
  return budget;
}

// A number, since Kubernetes works out shares only for pods whose owner can be scaled.
void SetBudgetedPods(int pods, json& disruption_budget) {
  disruption_budget["spec"]["minAvailable"] = std::max(pods - 1, 0);
}

}  // namespace tandem::render
