#pragma once

#include <nlohmann/json_fwd.hpp>

namespace tandem::render {

// Lays a user's pod template over `pod`. Mappings merge by key, and containers by name. Entries of
// env, volumes, volumeMounts and ports join Tandem's, replacing one of the same name, path or
// number. Any other value replaces Tandem's. The user's own init containers run first.
void MergePodTemplate(nlohmann::json& pod, const nlohmann::json& user_template);

}  // namespace tandem::render
