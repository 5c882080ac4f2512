#pragma once

#include <nlohmann/json_fwd.hpp>

#include "operator/api/field_error.h"
#include "operator/api/types.h"

namespace tandem::api::mindie {

// Returns `settings` less those that it reports: of the wrong type, misspelt, misplaced, or decided
// by another field. `known` has a sample of each known setting. Releases of MindIE differ, so any
// other passes with a note.
nlohmann::json KeepWellFormed(const nlohmann::json& settings, const nlohmann::json& known,
                              Role role, FieldErrors& errors, FieldErrors& notes);

}  // namespace tandem::api::mindie
