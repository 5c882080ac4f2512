#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace tandem::yaml {

// The API server's own limit on a request body.
inline constexpr std::size_t kMaxInputBytes = std::size_t{3} << 20U;
inline constexpr std::size_t kMaxDepth = 100;
// Limits on the whole input once every alias is expanded.
inline constexpr std::size_t kMaxValues = 200'000;
inline constexpr std::size_t kMaxExpandedBytes = std::size_t{16} << 20U;

// Reads YAML or JSON as kubectl does: YAML 1.1 scalars (`yes`, `0x10`, `1_000`), anchors and merge
// keys. The text may have a BOM, be UTF-16 or use CRLF. Empty documents are left out. A duplicate
// key is an error, and an error names its line.
Result<std::vector<nlohmann::json>> ParseYamlDocuments(std::string_view text);

// One block-style document that ends in a newline and reads back as `value`.
std::string ToYaml(const nlohmann::json& value);

}  // namespace tandem::yaml
