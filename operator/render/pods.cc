#include "operator/render/pods.h"

#include <fmt/core.h>

#include <algorithm>

#include "operator/render/launch.h"
#include "operator/render/model_volumes.h"
#include "operator/render/object.h"
#include "operator/render/pod_parts.h"
#include "operator/render/services.h"

namespace tandem::render {
namespace {

using api::Role;
using nlohmann::json;

constexpr const char* kAgentVolume = "tandem-agent";
constexpr const char* kAgentFolder = "/tandem/agent";
constexpr const char* kConfigVolume = "tandem-config";
constexpr const char* kConfigFolder = "/tandem/config";
constexpr const char* kScratchVolume = "tandem-tmp";

// A preference, so that one node is enough. The scheduler scales this score to its full range and
// doubles it, which outweighs its scores for free resources.
json KeepAwayFrom(const api::PDDeployment& deployment, Role role) {
  const json term = {
      {"topologyKey", "kubernetes.io/hostname"},
      {"labelSelector", {{"matchLabels", RoleLabels(deployment, role)}}},
  };
  json affinity;
  affinity["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"].push_back(
      {{"weight", 100}, {"podAffinityTerm", term}});
  return affinity;
}

// Tandem's own variables win.
void AddUserEnv(json& container, const std::vector<api::EnvVar>& env) {
  for (const api::EnvVar& variable : env) {
    json& entries = container["env"];
    const auto same_name = [&](const json& entry) { return entry.at("name") == variable.name; };
    if (std::none_of(entries.begin(), entries.end(), same_name)) {
      entries.push_back({{"name", variable.name}, {"value", Literal(variable.value)}});
    }
  }
}

json InstallAgentContainer(const Options& options) {
  json container =
      Container(api::kInstallAgentContainer, options, {"tandem-agent", "install", kAgentFolder});
  Mount(container, kAgentVolume, kAgentFolder, Access::kWrite);
  return container;
}

json EngineContainer(const api::Spec& spec, const Options& options) {
  const std::string folder = kAgentFolder;
  json container =
      Container(api::kEngineContainer, options,
                {folder + "/ld.so", "--library-path", folder + "/lib", folder + "/tandem-agent",
                 "run", fmt::format("--config={}/{}", kConfigFolder, kAgentConfigKey),
                 std::string(kTerminationLogFlag)});
  container["command"].push_back("--instance=$(TANDEM_POD_NAME)");
  const json pod_name = {{"fieldRef", {{"fieldPath", "metadata.name"}}}};
  container["env"].push_back({{"name", "TANDEM_POD_NAME"}, {"valueFrom", pod_name}});
  if (!spec.image.empty()) {
    container["image"] = spec.image;
    container.erase("imagePullPolicy");
  }
  AddPortsAndProbes(container, "grpc", kAgentPort);
  Mount(container, kAgentVolume, kAgentFolder, Access::kRead);
  Mount(container, kConfigVolume, kConfigFolder, Access::kRead);
  Mount(container, kScratchVolume, "/tmp", Access::kWrite);
  return container;
}

}  // namespace

json EnginePodSpec(const api::PDDeployment& deployment, Role role,
                   const std::string& config_map_name, const Options& options) {
  const api::Spec& spec = deployment.spec;
  const std::vector<api::EnvVar>& env = api::EngineRoleOf(spec, role).env;
  json pod = BasePodSpec(spec);
  pod["affinity"] =
      KeepAwayFrom(deployment, role == Role::kPrefill ? Role::kDecode : Role::kPrefill);
  AddVolume(pod, kAgentVolume, "emptyDir", json::object());
  AddVolume(pod, kConfigVolume, "configMap", {{"name", config_map_name}});
  AddVolume(pod, kScratchVolume, "emptyDir", json::object());

  pod["initContainers"].push_back(InstallAgentContainer(options));
  if (auto prepare = PrepareContainer(spec, options)) {
    Mount(*prepare, kScratchVolume, "/tmp", Access::kWrite);
    AddUserEnv(*prepare, env);
    pod["initContainers"].push_back(*prepare);
  }

  json engine = EngineContainer(spec, options);
  AddUserEnv(engine, env);
  AddModelVolumes(spec.model, pod, engine);
  pod["containers"].push_back(engine);
  return pod;
}

json RouterPodSpec(const api::PDDeployment& deployment, const Options& options) {
  std::vector<std::string> command = RouterArguments(deployment, {InstancesAddress(deployment)});
  command.insert(command.begin(), "tandem-router");
  command.emplace_back(kTerminationLogFlag);
  json router = Container(api::kRouterContainer, options, command);
  AddPortsAndProbes(router, "http", kRouterPort);

  json pod = BasePodSpec(deployment.spec);
  pod["affinity"] = KeepAwayFrom(deployment, Role::kRouter);
  pod["containers"].push_back(router);
  return pod;
}

}  // namespace tandem::render
