#include "operator/render/vllm.h"

#include <fmt/core.h>

#include "operator/api/overlay.h"
#include "operator/api/vllm_config.h"
#include "operator/api/vllm_flags.h"
#include "operator/api/volumes.h"
#include "operator/render/model_volumes.h"
#include "operator/render/pod_info.h"
#include "operator/render/pod_parts.h"

namespace tandem::render {
namespace {

using api::Role;
using api::Spec;
using nlohmann::json;

constexpr int kServerPort = 8100;
// vLLM's defaults for these two lie among the ports from 20000, where Mooncake picks at random.
constexpr int kDataParallelPort = 13345;
constexpr int kTensorParallelPort = 13346;

const json& FlagsOf(const Spec& spec, Role role) {
  return std::get<api::VllmConfig>(api::EngineRoleOf(spec, role).config).flags;
}

bool GroupsSpanPods(const api::Layout& layout) {
  return layout.parallelism.tp > layout.ranks_per_pod;
}

bool HasRemoteGroups(const api::Layout& layout) {
  return layout.pods > 1 && layout.parallelism.dp > 1;
}

json LayoutFlags(const api::Layout& layout, int member) {
  const api::Parallelism& degrees = layout.parallelism;
  json flags = {{"tensor-parallel-size", degrees.tp}, {"data-parallel-size", degrees.dp}};
  if (degrees.ep > 1) {
    flags["enable-expert-parallel"] = true;
  }
  if (member > 0) {
    flags["headless"] = true;
  }
  if (HasRemoteGroups(layout)) {
    flags["data-parallel-rpc-port"] = kDataParallelPort;
  }
  if (GroupsSpanPods(layout)) {
    // vLLM works out the pod's group from these.
    flags["nnodes"] = layout.pods;
    flags["node-rank"] = member;
    flags["master-port"] = kTensorParallelPort;
  } else if (layout.pods > 1) {
    const int groups_per_pod = layout.ranks_per_pod / degrees.tp;
    flags["data-parallel-size-local"] = groups_per_pod;
    // Even a start rank of 0 would make the leader balance over its own pod's groups alone.
    if (member > 0) {
      flags["data-parallel-start-rank"] = member * groups_per_pod;
    }
  }
  return flags;
}

json LeaderAddressFlags(const api::Layout& layout) {
  json flags = json::array();
  if (HasRemoteGroups(layout)) {
    flags.push_back("--data-parallel-address");
  }
  if (GroupsSpanPods(layout)) {
    flags.push_back("--master-addr");
  }
  return flags;
}

std::string ModelFolder(const api::Model& model) {
  return model.path.empty() ? api::kModelFolder
                            : fmt::format("{}/{}", api::kModelFolder, model.path);
}

std::vector<std::string> Command(const Spec& spec, Role role, int member) {
  json own_flags = FlagsOf(spec, role);
  // A headless server refuses it.
  if (member > 0) {
    own_flags.erase("api-server-count");
  }
  std::vector<std::string> command = {"vllm", "serve", ModelFolder(spec.model),
                                      "--served-model-name=" + spec.model.name,
                                      fmt::format("--max-model-len={}", spec.max_seq_len)};
  for (const json& flags : {own_flags, LayoutFlags(api::EngineRoleOf(spec, role).layout, member)}) {
    const std::vector<std::string> words = api::vllm::FlagWords(flags);
    command.insert(command.end(), words.begin(), words.end());
  }
  return command;
}

json KvTransferConfig(const Spec& spec, Role role) {
  json config = spec.engine_data.at("kvTransfer");
  config["kv_role"] = role == Role::kPrefill ? "kv_producer" : "kv_consumer";
  if (api::vllm::ConnectorNeedsLayouts(spec)) {
    for (const Role each : api::kEngineRoles) {
      const api::Parallelism& degrees = api::EngineRoleOf(spec, each).layout.parallelism;
      config["kv_connector_extra_config"][api::RoleName(each)] = {{"dp_size", degrees.dp},
                                                                  {"tp_size", degrees.tp}};
    }
  }
  return config;
}

class Vllm final : public EngineRenderer {
 public:
  // What decides the form of the KV cache, or how it travels. A list has each role's value.
  [[nodiscard]] json SharedSettings(const Spec& spec) const override {
    json shared = {{"kvTransfer", spec.engine_data.at("kvTransfer")}};
    for (const Role role : api::kEngineRoles) {
      // A draft model's layers have KV too.
      for (const std::string setting :
           {"attention-backend", "block-size", "dtype", "hf-overrides", "kv-cache-dtype",
            "quantization", "speculative-config/method", "speculative-config/model"}) {
        shared[setting].push_back(
            api::ValueAt(FlagsOf(spec, role), json::json_pointer("/" + setting)));
      }
      // Of the sizes that the connector is told, it picks the ranks to pull from by these alone.
      if (api::vllm::ConnectorNeedsLayouts(spec)) {
        shared["tensor-parallel-size"].push_back(
            api::EngineRoleOf(spec, role).layout.parallelism.tp);
      }
    }
    return shared;
  }

  [[nodiscard]] json Config(const Spec& spec, Role role) const override {
    const api::Layout& layout = api::EngineRoleOf(spec, role).layout;
    json config = {
        {"ranksPerPod", layout.ranks_per_pod},
        {"dp", layout.parallelism.dp},
        {"maxBatchSize", FlagsOf(spec, role).at(api::vllm::kMaxBatchSizeFlag)},
        {"port", kServerPort},
        {"kvTransferConfig", KvTransferConfig(spec, role).dump()},
        {"leaderAddressFlags", LeaderAddressFlags(layout)},
    };
    for (int member = 0; member < layout.pods; ++member) {
      config["pods"][member]["command"] = Command(spec, role, member);
    }
    for (const char* key : {"podAddressVariables", "podInterfaceVariables", "environmentScripts"}) {
      config[key] = spec.engine_data.value(key, json::array());
    }
    return config;
  }

  [[nodiscard]] json AgentSettings(const Spec& spec, Role role) const override {
    return Config(spec, role);
  }

  [[nodiscard]] std::map<std::string, std::string> Files(const Spec& /*spec*/,
                                                         Role /*role*/) const override {
    return {};
  }

  [[nodiscard]] std::string ModelPath(const Spec& spec, Role /*role*/) const override {
    return ModelFolder(spec.model);
  }

  void Equip(const api::PDDeployment& deployment, Role /*role*/, const Options& /*options*/,
             json& pod_spec, json& container) const override {
    AddPodInfo(pod_spec, container);
    AddWeightsVolume(deployment.spec.model, pod_spec);
    Mount(container, api::kModelVolume, api::kModelFolder, Access::kRead);
  }

  [[nodiscard]] Result<json> UserConfig(const api::PDDeployment& deployment) const override {
    return Error{
        Code::kFailedPrecondition,
        deployment.name + " runs on vLLM, which has no MindIE settings; use --format engine"};
  }
};

}  // namespace

const EngineRenderer& VllmRenderer() {
  static const Vllm kRenderer;
  return kRenderer;
}

}  // namespace tandem::render
