#pragma once

#include <nlohmann/json_fwd.hpp>

namespace tandem::api {

// Lays one pod template over another, whatever their shapes. Mappings merge by key, and containers
// by name. Most lists join the base's, as docs/placement.md says, and a pod must satisfy the node
// affinity of both. Any other value replaces the base's. The patch's own init containers run first.
void MergeTemplates(nlohmann::json& base, const nlohmann::json& patch);

// The same, over a whole pod. A default that would defeat what the template asks for gives way.
void MergePodTemplate(nlohmann::json& pod, const nlohmann::json& user_template);

}  // namespace tandem::api
