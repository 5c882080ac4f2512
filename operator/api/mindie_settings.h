#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "operator/api/types.h"

// Places in MindIE's config.json.
namespace tandem::api::mindie {

using Place = nlohmann::json::json_pointer;

// `key` may go on with "/".
Place Server(std::string_view key);
Place Backend(std::string_view key);
Place Schedule(std::string_view key);
Place Deploy(std::string_view key);
Place ModelEntry(std::string_view key);
Place DeepSeek(std::string_view key);

// Such as "BackendConfig.ModelDeployConfig.ModelConfig[0].dp".
std::string Dotted(const Place& place);

// The place's field in a spec.
std::string FieldOf(Role role, const Place& place);

// The field of a spec that decides a setting, or nothing if a role's `config` may.
std::string_view DecidedBy(const Place& place);

// Every value that is not a mapping with entries. ModelConfig counts as its one entry.
std::vector<Place> Leaves(const nlohmann::json& settings);

// Where the engine's container finds the model's volume. A host folder keeps its path.
std::string VolumeFolder(const Model& model);

// `relative` is inside the model's volume.
std::string PathInPod(const Model& model, const std::string& relative);

}  // namespace tandem::api::mindie
