#pragma once

#include <string>
#include <vector>

#include "operator/api/types.h"

namespace tandem::cli {

// For each deployment, the devices that it needs, and what applying it does to its namesake in
// `running`. `running` may be empty.
std::string PlanReport(const std::vector<api::PDDeployment>& deployments,
                       const std::vector<api::PDDeployment>& running);

}  // namespace tandem::cli
