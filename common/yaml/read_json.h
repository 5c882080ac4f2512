#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "common/result.h"

namespace tandem::yaml {

// A run of JSON values in UTF-8, within the limits of yaml.h and with no key twice. An error names
// its place.
Result<std::vector<nlohmann::json>> ReadJsonValues(const std::string& text);

}  // namespace tandem::yaml
