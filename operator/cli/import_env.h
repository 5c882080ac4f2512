#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "operator/api/types.h"
#include "operator/cli/import.h"

namespace tandem::cli {

// Reads the environment file at `path`, and gives the manifest each variable that differs from
// those of `spec`. A file that cannot be used gets a note.
void ImportEnv(const std::string& path, const api::Spec& spec, Imported& imported);

}  // namespace tandem::cli
