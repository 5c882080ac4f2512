#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "operator/api/types.h"

namespace tandem::render {

inline constexpr std::size_t kShortHashLength = 8;

// Hex digits that depend only on the value.
std::string ShortHash(const nlohmann::json& value);

// An object that belongs to `deployment`, with all of its metadata but a name.
nlohmann::json OwnedObject(const api::PDDeployment& deployment, std::string_view kind,
                           std::string_view api_version = "v1");

// Null stays null.
nlohmann::json WithoutOwner(nlohmann::json object);

// The labels that select one role's pods.
nlohmann::json RoleLabels(const api::PDDeployment& deployment, api::Role role);

}  // namespace tandem::render
