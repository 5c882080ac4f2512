#pragma once

#include <nlohmann/json_fwd.hpp>

#include "common/metrics/snapshot.h"

namespace tandem::reconcile {

// What a PDDeployment's status says, as series. It covers what no agent can report: that a whole
// deployment is down, or that a pod has gone.
void DescribeDeployment(const nlohmann::json& deployment, metrics::Snapshot& snapshot);

}  // namespace tandem::reconcile
