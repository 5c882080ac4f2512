#pragma once

#include <cstdint>
#include <initializer_list>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "common/result.h"

// Reads and writes JSON without exceptions. The API server leaves out empty fields, so a path that
// leads nowhere gives null, "" or 0. Null iterates as an empty list.
namespace tandem::kube {

using FieldPath = std::initializer_list<std::string_view>;

const nlohmann::json& At(const nlohmann::json& object, FieldPath path);
std::string TextAt(const nlohmann::json& object, FieldPath path);
int64_t NumberAt(const nlohmann::json& object, FieldPath path);

// kDataLoss unless `text` is one JSON object, of at most kMaxJsonDepth levels.
Result<nlohmann::json> ParseObject(std::string_view text);

// Compact JSON, with U+FFFD for bytes that are not UTF-8.
std::string ToText(const nlohmann::json& value);

}  // namespace tandem::kube
