#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "operator/api/field_error.h"

namespace tandem::api::mindie {

// Returns `settings` less those that it reports: of the wrong type, misspelt, misplaced, or decided
// by another field. `known` has a sample of each known setting. Releases of MindIE differ, so any
// other passes with a note. A report names its setting after `prefix`.
nlohmann::json KeepWellFormed(const nlohmann::json& settings, const nlohmann::json& known,
                              const std::string& prefix, FieldErrors& errors, FieldErrors& notes);

}  // namespace tandem::api::mindie
