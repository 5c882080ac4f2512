#include "operator/render/mindie.h"

#include <fmt/core.h>

#include "operator/api/mindie_config.h"
#include "operator/api/mindie_settings.h"
#include "operator/api/overlay.h"
#include "operator/api/pod_template.h"
#include "operator/api/volumes.h"
#include "operator/render/mindie_tls.h"
#include "operator/render/model_volumes.h"
#include "operator/render/pod_info.h"
#include "operator/render/pod_parts.h"
#include "operator/render/services.h"

namespace tandem::render {
namespace {

using api::Role;
using api::Spec;
using nlohmann::json;

constexpr const char* kServerConfigKey = "config.json";

const api::MindieConfig& ConfigOf(const Spec& spec, Role role) {
  return std::get<api::MindieConfig>(api::EngineRoleOf(spec, role).config);
}

// Each pod gets a folder of its own, since several may share a node.
void MountHostLogs(const std::string& host_folder, json& pod_spec, json& container) {
  AddVolume(pod_spec, api::kLogVolume, "hostPath",
            {{"path", host_folder}, {"type", "DirectoryOrCreate"}});
  Mount(container, api::kLogVolume, api::mindie::kLogFolder, Access::kWrite);
  container["volumeMounts"].back()["subPathExpr"] = fmt::format("$({})", api::kPodNameVariable);
}

json DeployConfig(const api::PDDeployment& deployment) {
  const Spec& spec = deployment.spec;
  json deploy = {
      {"job_id", deployment.name},
      {"image_name", spec.image},
      {"weight_mount_path", api::mindie::VolumeFolder(spec.model)},
      {"mindie_container_log_path", api::mindie::kLogFolder},
  };
  if (!spec.host_log_path.empty()) {
    deploy["mindie_host_log_path"] = spec.host_log_path;
  }
  for (const Role role : api::kEngineRoles) {
    const api::EngineRole& settings = api::EngineRoleOf(spec, role);
    const std::string_view name = api::RoleName(role);
    deploy[fmt::format("{}_instances_num", name.front())] = settings.pods.replicas;
    deploy[fmt::format("single_{}_instance_pod_num", name.front())] = settings.layout.pods;
    deploy[fmt::format("{}_pod_npu_num", name.front())] = settings.layout.ranks_per_pod;
    deploy[fmt::format("{}_distribute_enable", name)] = ConfigOf(spec, role).distributed ? 1 : 0;
  }
  return deploy;
}

class Mindie final : public EngineRenderer {
 public:
  // What decides the form of the KV cache, or whether the roles can reach each other.
  [[nodiscard]] json SharedSettings(const Spec& spec) const override {
    json shared = json::array({spec.tls.mutual && spec.tls.guards_server_links});
    for (const Role role : api::kEngineRoles) {
      for (const api::mindie::Place& place :
           {api::mindie::Schedule("cacheBlockSize"), api::mindie::ModelEntry("modelWeightPath"),
            api::mindie::ModelEntry("plugin_params"), api::mindie::DeepSeek("kv_cache_options")}) {
        shared.push_back(api::ValueAt(ConfigOf(spec, role).server, place));
      }
      // A server takes only peers that are alike in these.
      const api::Parallelism& degrees = api::EngineRoleOf(spec, role).layout.parallelism;
      shared.push_back({degrees.tp, degrees.sp, degrees.cp});
    }
    return shared;
  }

  [[nodiscard]] json Config(const Spec& spec, Role role) const override {
    json config = ConfigOf(spec, role).server;
    AddTlsSettings(spec.tls, config);
    return config;
  }

  [[nodiscard]] json AgentSettings(const Spec& spec, Role role) const override {
    const api::Layout& layout = api::EngineRoleOf(spec, role).layout;
    const bool distributed = ConfigOf(spec, role).distributed;
    return {
        {"serverConfigFile", fmt::format("{}/{}", api::kConfigFolder, kServerConfigKey)},
        {"pods", layout.pods},
        {"ranksPerPod", layout.ranks_per_pod},
        {"serversPerPod", distributed ? layout.ranks_per_pod / layout.parallelism.tp : 1},
        {"secretFolders", TlsFolders(spec.tls)},
        {"superPods", api::ValueAt(spec.engine_data, "/superPods"_json_pointer) == true},
    };
  }

  [[nodiscard]] std::map<std::string, std::string> Files(const Spec& spec,
                                                         Role role) const override {
    return {{kServerConfigKey, Config(spec, role).dump()}};
  }

  [[nodiscard]] std::string ModelPath(const Spec& spec, Role role) const override {
    return ConfigOf(spec, role).section.at(api::mindie::ModelEntry("modelWeightPath"));
  }

  void Equip(const api::PDDeployment& deployment, Role /*role*/, const Options& /*options*/,
             json& pod_spec, json& container) const override {
    const Spec& spec = deployment.spec;
    AddPodInfo(pod_spec, container);
    // A server must be told of the other role's servers before it loads the model.
    container["command"].push_back("--peers=" + InstancesAddress(deployment));
    AddWeightsVolume(spec.model, pod_spec);
    Mount(container, api::kModelVolume, api::mindie::VolumeFolder(spec.model), Access::kRead);
    if (!spec.host_log_path.empty()) {
      MountHostLogs(spec.host_log_path, pod_spec, container);
    }
    MountTlsSecrets(spec.tls, pod_spec, container);
  }

  [[nodiscard]] Result<json> UserConfig(const api::PDDeployment& deployment) const override {
    const Spec& spec = deployment.spec;
    if (spec.model.source != api::ModelSource::kHost) {
      return Error{Code::kFailedPrecondition,
                   "spec.model.uri: MindIE's scripts mount only a folder of the node; for this "
                   "format write host:///FOLDER"};
    }
    json config = api::ValueAt(spec.engine_data, "/userConfig"_json_pointer);
    api::Put(config, "/deploy_config"_json_pointer, DeployConfig(deployment));
    config["deploy_config"]["tls_config"] = UserTlsConfig(spec);
    for (const Role role : api::kEngineRoles) {
      config[fmt::format("mindie_server_{}_config", api::RoleName(role))] =
          ConfigOf(spec, role).section;
    }
    return config;
  }
};

}  // namespace

const EngineRenderer& MindieRenderer() {
  static const Mindie kRenderer;
  return kRenderer;
}

}  // namespace tandem::render
