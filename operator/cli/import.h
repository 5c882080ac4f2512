#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "common/result.h"
#include "operator/api/field_error.h"
#include "operator/api/scenes.h"

namespace tandem::cli {

struct Imported {
  nlohmann::json manifest;
  // What the manifest does not carry, each under its name in the user's file.
  api::FieldErrors notes;
  // Why the manifest is not valid, if the user's file had such mistakes.
  api::FieldErrors errors;
};

// Turns the user_config.json at `path`, and the environment file that it names, into a PDDeployment
// that states only what differs from its scene. Fails if the file is too broken to give one.
Result<Imported> ImportUserConfig(const std::string& path, const api::Scenes& scenes);

}  // namespace tandem::cli
