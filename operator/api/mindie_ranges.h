#pragma once

#include <nlohmann/json_fwd.hpp>

#include "operator/api/field_error.h"
#include "operator/api/types.h"

namespace tandem::api::mindie {

// Reports the values in a role's config.json that the server would refuse.
void CheckRanges(const nlohmann::json& config, Role role, FieldErrors& errors);

// The same for what depends on the layout, which must be valid.
void CheckFitsLayout(const nlohmann::json& config, const Layout& layout, Role role,
                     FieldErrors& errors);

}  // namespace tandem::api::mindie
