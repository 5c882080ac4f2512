#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "operator/api/scenes.h"
#include "operator/api/types.h"
#include "operator/cli/import.h"

namespace tandem::cli {

// The key of a role's section in a user_config.json.
std::string SectionKey(api::Role role);

// A manifest that spells out every setting of `user_config` that a spec has a place for, but for
// the environment. Here `errors` are the file's own, and with any the manifest means nothing.
Imported DraftManifest(const nlohmann::json& user_config, const api::Scenes& scenes);

}  // namespace tandem::cli
