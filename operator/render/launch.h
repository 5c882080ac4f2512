#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "operator/api/types.h"

// What Tandem's programs are told, whether they run in pods or under `tandem up`. Flags are written
// --flag=value, so that a value may start with a dash.
namespace tandem::render {

// The hash of all that prefill and decode must agree on. `engine_image` is part of it because the
// layout of the KV cache belongs to the engine's build.
std::string Revision(const api::Spec& spec, const std::string& engine_image);

// As the agent will find them.
struct ModelPaths {
  std::string model;
  // Empty for an engine without adapters.
  std::string adapter_folder;
};

// The JSON form of tandem.v1.AgentConfig.
nlohmann::json AgentConfig(const api::PDDeployment& deployment, api::Role role,
                           const std::string& revision, const ModelPaths& paths);

// Arguments that give an agent its place in an instance. `leader` is HOST:PORT; member 0 does not
// need it.
std::vector<std::string> MemberArguments(const std::string& instance, int member,
                                         const std::string& leader);

// Arguments for tandem-model that make `link` point to the GGUF. `volume` is where a host folder or
// a claim is found; a hub model does not use it.
std::vector<std::string> PrepareArguments(const api::Spec& spec, const std::string& volume,
                                          const std::string& link);

// Arguments for tandem-router, but for where it listens. Each of `instances` is HOST:PORT.
std::vector<std::string> RouterArguments(const api::PDDeployment& deployment,
                                         const std::vector<std::string>& instances);

}  // namespace tandem::render
