#pragma once

#include <cstddef>
#include <vector>

#include "operator/kube/timestamp.h"
#include "operator/plan/action.h"
#include "operator/plan/intent.h"
#include "operator/plan/observed.h"
#include "operator/plan/recovery.h"

namespace tandem::plan {

// No further instance is begun in a pass that has this many new pods, which keeps it short. The new
// pods' own events bring on the next.
inline constexpr size_t kMaxPodsCreatedInAPass = 100;

// Whether the role's pods need a PodGroup, and the cluster has no such kind.
bool LacksGang(const render::RoleRendering& role, const Observed& observed);

// The next writes that bring `observed` closer to `intent`. None once they agree.
// `recoveries` are those that the deployment's status records.
Plan PlanActions(const Intent& intent, const Observed& observed,
                 const std::vector<Recovery>& recoveries, kube::WallTime now);

}  // namespace tandem::plan
