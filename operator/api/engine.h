#pragma once

#include <optional>

#include "operator/api/fields.h"
#include "operator/api/types.h"

namespace tandem::api {

// The field `engine` of a scene or a spec.
inline std::optional<Engine> ReadEngine(Fields& fields) {
  if (fields.Choice("engine", {"native"})) {
    return Engine::kNative;
  }
  return std::nullopt;
}

}  // namespace tandem::api
