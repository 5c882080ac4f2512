#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "operator/api/types.h"
#include "operator/render/render.h"

// Each role's pod spec, before the user's template is merged in.
namespace tandem::render {

// The key of the AgentConfig in a role's ConfigMap.
inline constexpr std::string_view kAgentConfigKey = "agent.json";

nlohmann::json EnginePodSpec(const api::PDDeployment& deployment, api::Role role,
                             const std::string& config_map_name, const Options& options);

nlohmann::json RouterPodSpec(const api::PDDeployment& deployment, const Options& options);

}  // namespace tandem::render
