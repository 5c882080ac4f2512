#pragma once

#include <nlohmann/json_fwd.hpp>

namespace tandem::api {

// Lays one pod template over another, whatever their shapes. Mappings merge by key, and containers
// by name. Entries of env, volumes, volumeMounts and ports join the base's, replacing one of the
// same name, path or number. Any other value replaces the base's. The patch's own init containers
// run first.
void MergeTemplates(nlohmann::json& base, const nlohmann::json& patch);

// The same, over a whole pod.
void MergePodTemplate(nlohmann::json& pod, const nlohmann::json& user_template);

}  // namespace tandem::api
