#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "operator/api/types.h"

namespace tandem::render {

// The programs' default ports.
inline constexpr int kRouterPort = 8000;
inline constexpr int kAgentPort = 8470;
inline constexpr int kProbePort = 8471;

nlohmann::json RouterService(const api::PDDeployment& deployment);
std::string RouterUrl(const api::PDDeployment& deployment);

// Headless, over the leaders of both roles.
std::string InstancesName(const api::PDDeployment& deployment);
nlohmann::json InstancesService(const api::PDDeployment& deployment);
// HOST:PORT, where HOST resolves to every leader.
std::string InstancesAddress(const api::PDDeployment& deployment);

// With HTTPS too: under another name a Service would lose its node port.
inline constexpr const char* kRouterPortName = "http";

// "http" or "https".
const char* RouterScheme(const api::Spec& spec);

// Lets only the deployment's own pods reach its agents and engines. Null unless the spec asks.
nlohmann::json NetworkPolicy(const api::PDDeployment& deployment);

}  // namespace tandem::render
