#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "operator/api/types.h"

// The objects that a role has beside its pods. Both are called NAME-ROLE.
namespace tandem::render {

nlohmann::json Scaler(const api::PDDeployment& deployment, api::Role role);

// For a PDScaler's status: it selects one pod of each instance.
std::string ScalerSelector(std::string_view deployment, api::Role role);

// Lets one of a role's `pods` be evicted. The operator then replaces that pod's instance, and the
// next eviction waits until all of the new pods are ready.
nlohmann::json DisruptionBudget(const api::PDDeployment& deployment, api::Role role, int pods);
void SetBudgetedPods(int pods, nlohmann::json& disruption_budget);

}  // namespace tandem::render
