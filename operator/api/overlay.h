#pragma once

#include <nlohmann/json.hpp>

// Settings as JSON, in layers. Whatever shape the values have, nothing here throws.
namespace tandem::api {

// Mappings merge by key, a null removes its key, and any other value replaces. The exception is
// MindIE's ModelConfig, a list of one mapping, which merges like that mapping.
void Overlay(nlohmann::json& base, const nlohmann::json& patch);

// Applies only the nulls of `patch`.
void RemoveNulled(nlohmann::json& base, const nlohmann::json& patch);

// Overlays one value.
void Put(nlohmann::json& base, const nlohmann::json::json_pointer& place,
         const nlohmann::json& value);

// Null if there is none.
const nlohmann::json& ValueAt(const nlohmann::json& base,
                              const nlohmann::json::json_pointer& place);

// kubectl drops nulls on some paths to the API server and not on others, so a spec's mean nothing.
nlohmann::json WithoutNulls(const nlohmann::json& value);

}  // namespace tandem::api
