#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "common/result.h"

namespace tandem::cli {

// One of MindIE's files. They are strictly JSON, as its scripts demand: YAML's rules would make a
// comment part of a key, and 010 the number 8.
Result<nlohmann::json> LoadJsonObject(const std::string& path);

}  // namespace tandem::cli
