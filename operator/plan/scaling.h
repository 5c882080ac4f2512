#pragma once

#include <nlohmann/json_fwd.hpp>

#include "operator/api/types.h"
#include "operator/plan/observed.h"
#include "operator/render/render.h"

namespace tandem::plan {

// Null if the role has none.
const ObservedScaler* FindScaler(const Observed& observed, api::Role role);

// Sets the count of each role whose spec gives none. Until its PDScaler exists, that is the count
// in force, or 1. `status` is the deployment's.
void TakeCountsFromScalers(const nlohmann::json& status, const Observed& observed,
                           render::Rendering& rendering);

}  // namespace tandem::plan
