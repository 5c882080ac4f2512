#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "operator/api/field_error.h"
#include "operator/api/scenes.h"
#include "operator/api/types.h"

namespace tandem::api {

// Holds a deployment or at least one error, never both.
struct Parsed {
  std::optional<PDDeployment> deployment;
  FieldErrors errors;
  // What is allowed, but may not do what its author expects.
  FieldErrors notes;
};

// Checks a whole object, from a file or from the API server, and lays it over its scene's
// defaults. Takes any JSON, and reports every mistake at once. `status` is ignored.
Parsed ParsePDDeployment(const nlohmann::json& object, const Scenes& scenes = BuiltInScenes());

}  // namespace tandem::api
