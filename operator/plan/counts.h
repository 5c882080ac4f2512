#pragma once

#include <nlohmann/json_fwd.hpp>

#include "operator/api/types.h"
#include "operator/plan/census.h"
#include "operator/plan/observed.h"

namespace tandem::plan {

// The role's part of status: its instances and, but for routers, its ranks.
nlohmann::json RoleCounts(api::Role role, const Census& census, const Observed& observed);

// Whether a router takes requests, and so do a prefill and a decode instance of one revision.
bool CanServe(const Census& census);

}  // namespace tandem::plan
