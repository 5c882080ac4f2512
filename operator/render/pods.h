#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "operator/api/types.h"
#include "operator/render/render.h"

// Each role's pods.
namespace tandem::render {

// The key of the AgentConfig in a role's ConfigMap.
inline constexpr std::string_view kAgentConfigKey = "agent.json";

// Whether the role's instances have followers, whose agents dial their leader's.
bool LinksPods(const api::Spec& spec, api::Role role);

nlohmann::json EnginePodSpec(const api::PDDeployment& deployment, api::Role role,
                             const std::string& config_map_name, const Options& options);

nlohmann::json RouterPodSpec(const api::PDDeployment& deployment, const Options& options);

// Lays the scene's template, its devices and then the user's template over a whole pod.
void ApplyTemplates(const api::Spec& spec, api::Role role, nlohmann::json& pod);

}  // namespace tandem::render
