#pragma once

#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "common/result.h"
#include "operator/cli/status/report.h"
#include "operator/plan/observed.h"

namespace tandem::cli {

// What a PDDeployment and its pods tell, before any leader has been asked. `pods` may include those
// of others.
DeploymentReport ReportOnCluster(const nlohmann::json& deployment,
                                 const Result<std::vector<plan::ObservedPod>>& pods);

// The operator's status is up to a few seconds older than what the leaders have just said, so ranks
// that they have lost count against it. So does silence, though the fault may lie on our side.
void BelieveLeaders(DeploymentReport& report);

// If the leaders were closed to us, says so once, with the counts that the status has.
void NoteForbiddenLeaders(const nlohmann::json& deployment, DeploymentReport& report);

}  // namespace tandem::cli
