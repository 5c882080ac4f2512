#pragma once

#include "operator/plan/action.h"
#include "operator/plan/census.h"
#include "operator/plan/losses.h"
#include "operator/plan/observed.h"
#include "operator/render/render.h"

// The writes to the objects that outlast a deployment's instances.
namespace tandem::plan {

void PlanServices(const render::Rendering& rendering, const Observed& observed, Plan& plan);

void PlanNetworkPolicy(const render::Rendering& rendering, const Observed& observed, Plan& plan);

void PlanBudgets(const render::Rendering& rendering, const Observed& observed, const Lives& lives,
                 Plan& plan);

// A PDScaler's count is written once, when it is created.
void PlanScalers(const render::Rendering& rendering, const Observed& observed, const Census& census,
                 Plan& plan);

}  // namespace tandem::plan
