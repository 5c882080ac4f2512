#pragma once

#include <nlohmann/json_fwd.hpp>

#include "operator/kube/timestamp.h"
#include "operator/plan/action.h"
#include "operator/plan/intent.h"
#include "operator/plan/observed.h"

namespace tandem::plan {

// The writes for a deployment whose spec is refused. Lost instances are replaced and PDScalers
// followed, as if the last accepted spec were paused. None if this operator refuses that one too.
Plan PlanUpkeep(const nlohmann::json& deployment, const Observed& observed,
                const Renderer& renderer, kube::WallTime now);

}  // namespace tandem::plan
