#include "operator/render/pods.h"

#include <fmt/core.h>

#include "operator/api/pod_template.h"
#include "operator/api/template_merge.h"
#include "operator/api/volumes.h"
#include "operator/render/engine.h"
#include "operator/render/launch.h"
#include "operator/render/object.h"
#include "operator/render/pod_parts.h"
#include "operator/render/secrets.h"
#include "operator/render/services.h"

namespace tandem::render {
namespace {

using api::Role;
using nlohmann::json;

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

// Zero in a template leaves the devices to its resource claims.
void DropZeroRequest(const std::string& resource, json& container) {
  json& resources = container["resources"];
  const auto is_zero = [&](const char* kind) {
    return resources[kind][resource] == 0 || resources[kind][resource] == "0";
  };
  if (is_zero("limits") || is_zero("requests")) {
    resources["limits"].erase(resource);
    resources["requests"].erase(resource);
  }
}

// On the host's network a pod would ask the node's resolver, which knows no Service.
void KeepClusterDns(json& pod_spec) {
  if (pod_spec.contains("hostNetwork") && pod_spec["hostNetwork"] == true) {
    pod_spec.emplace("dnsPolicy", "ClusterFirstWithHostNet");
  }
}

json InstallAgentContainer(const Options& options) {
  json container = Container(api::kInstallAgentContainer, options,
                             {"tandem-agent", "install", api::kAgentFolder});
  Mount(container, api::kAgentVolume, api::kAgentFolder, Access::kWrite);
  return container;
}

json EngineContainer(const api::Spec& spec, Role role, const Options& options) {
  const std::string folder = api::kAgentFolder;
  json container =
      Container(api::kEngineContainer, options,
                {folder + "/ld.so", "--library-path", folder + "/lib", folder + "/tandem-agent",
                 "run", fmt::format("--config={}/{}", api::kConfigFolder, kAgentConfigKey),
                 std::string(kTerminationLogFlag)});
  // Otherwise MakePod names the instance.
  if (!LinksPods(spec, role)) {
    container["command"].push_back(fmt::format("--instance=$({})", api::kPodNameVariable));
  }
  const json pod_name = {{"fieldRef", {{"fieldPath", "metadata.name"}}}};
  container["env"].push_back({{"name", api::kPodNameVariable}, {"valueFrom", pod_name}});
  if (!spec.image.empty()) {
    container["image"] = spec.image;
    container.erase("imagePullPolicy");
  }
  AddPortsAndProbes(container, "grpc", kAgentPort);
  Mount(container, api::kAgentVolume, api::kAgentFolder, Access::kRead);
  Mount(container, api::kConfigVolume, api::kConfigFolder, Access::kRead);
  Mount(container, api::kScratchVolume, "/tmp", Access::kWrite);
  return container;
}

}  // namespace

bool LinksPods(const api::Spec& spec, Role role) {
  return api::EngineRoleOf(spec, role).layout.pods > 1;
}

json EnginePodSpec(const api::PDDeployment& deployment, Role role,
                   const std::string& config_map_name, const Options& options) {
  const api::Spec& spec = deployment.spec;
  json pod = BasePodSpec(spec);
  pod["affinity"] =
      KeepAwayFrom(deployment, role == Role::kPrefill ? Role::kDecode : Role::kPrefill);
  AddVolume(pod, api::kAgentVolume, "emptyDir", json::object());
  AddVolume(pod, api::kConfigVolume, "configMap", {{"name", config_map_name}});
  AddVolume(pod, api::kScratchVolume, "emptyDir", json::object());

  pod["initContainers"].push_back(InstallAgentContainer(options));

  json engine = EngineContainer(spec, role, options);
  RendererOf(spec.engine).Equip(deployment, role, options, pod, engine);
  MountPodCertificates(spec.tls, pod, engine);
  AddEnv(engine, api::EngineRoleOf(spec, role).env);
  pod["containers"].push_back(engine);
  return pod;
}

void ApplyTemplates(const api::Spec& spec, Role role, json& pod) {
  if (role == Role::kRouter) {
    api::MergePodTemplate(pod, spec.router.pods.pod_template);
    KeepClusterDns(pod["spec"]);
    return;
  }
  const api::EngineRole& settings = api::EngineRoleOf(spec, role);
  const api::Devices& devices = spec.devices;
  api::MergePodTemplate(pod, spec.scene_pod_template);
  if (!devices.world_size_annotation.empty()) {
    pod["metadata"]["annotations"][devices.world_size_annotation] =
        std::to_string(settings.layout.WorldSize());
  }
  if (!devices.resource.empty()) {
    for (const char* kind : {"limits", "requests"}) {
      pod["spec"]["containers"][0]["resources"][kind][devices.resource] =
          std::to_string(settings.layout.ranks_per_pod);
    }
  }
  api::MergePodTemplate(pod, settings.pods.pod_template);
  KeepClusterDns(pod["spec"]);
  if (!devices.resource.empty()) {
    DropZeroRequest(devices.resource, pod["spec"]["containers"][0]);
  }
}

json RouterPodSpec(const api::PDDeployment& deployment, const Options& options) {
  std::vector<std::string> command = RouterArguments(deployment, {InstancesAddress(deployment)});
  command.insert(command.begin(), "tandem-router");
  command.emplace_back(kTerminationLogFlag);
  json router = Container(api::kRouterContainer, options, command);
  AddPortsAndProbes(router, kRouterPortName, kRouterPort);

  json pod = BasePodSpec(deployment.spec);
  pod["affinity"] = KeepAwayFrom(deployment, Role::kRouter);
  MountPodCertificates(deployment.spec.tls, pod, router);
  MountClientSecrets(deployment.spec, pod, router);
  pod["containers"].push_back(router);
  return pod;
}

}  // namespace tandem::render
