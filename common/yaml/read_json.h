#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

namespace tandem::yaml {

// A run of JSON objects, or nothing if the text is not that or breaks one of Builder's rules. JSON
// is tried on its own because yaml-cpp refuses some of it, such as surrogate pairs.
std::optional<std::vector<nlohmann::json>> ReadJsonObjects(const std::string& text);

}  // namespace tandem::yaml
