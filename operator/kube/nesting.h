#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "common/result.h"

// JSON is parsed without recursion, but copied, compared and printed with it.
namespace tandem::kube {

// Twice what a manifest may have, which leaves room for the lists and documents that wrap one.
inline constexpr int kMaxJsonDepth = 200;

// Puts null in place of each object or list below kMaxJsonDepth. Returns whether there was one.
bool CutDeepValues(nlohmann::json& value);

// As ParseObject, but cuts what is too deep. The API server stores 10,000 levels, and one user's
// object must not fail the list or the watch that carries everyone's. It also puts null in place
// of metadata.managedFields, which is much of an object and which nothing here reads.
Result<nlohmann::json> ParseAnswer(std::string_view text);

}  // namespace tandem::kube
