#include "operator/render/native.h"

#include "operator/api/volumes.h"
#include "operator/render/model_volumes.h"
#include "operator/render/pod_info.h"
#include "operator/render/pod_parts.h"

namespace tandem::render {
namespace {

using api::Role;
using api::Spec;
using nlohmann::json;

const api::NativeConfig& ConfigOf(const Spec& spec, Role role) {
  return std::get<api::NativeConfig>(api::EngineRoleOf(spec, role).config);
}

class Native final : public EngineRenderer {
 public:
  [[nodiscard]] json SharedSettings(const Spec& spec) const override {
    // Validation has made the roles equal in these. KV crosses layouts, so those may differ.
    const api::NativeConfig& shared = ConfigOf(spec, Role::kPrefill);
    return {{"maxBatchSize", shared.max_batch_size},
            {"kvCacheTokens", shared.kv_cache_tokens},
            {"deterministic", shared.deterministic},
            {"weightType", shared.weight_type}};
  }

  [[nodiscard]] json Config(const Spec& spec, Role role) const override {
    const api::NativeConfig& config = ConfigOf(spec, role);
    const api::EngineRole& settings = api::EngineRoleOf(spec, role);
    const api::Parallelism& degrees = settings.layout.parallelism;
    const std::vector<std::string> own_worker = {"tandem-worker", "serve"};
    return {
        {"maxBatchSize", config.max_batch_size},
        {"maxBatchTokens", config.max_batch_tokens},
        {"maxQueueSize", config.max_queue_size},
        {"threads", config.threads},
        {"kvCacheTokens", config.kv_cache_tokens},
        {"prefixCacheTokens", config.prefix_cache_tokens},
        {"deterministic", config.deterministic},
        {"weightType", config.weight_type},
        {"dp", degrees.dp},
        {"tp", degrees.tp},
        {"ep", degrees.ep},
        {"ranksPerPod", settings.layout.ranks_per_pod},
        {"deviceVariable", spec.devices.visibility_variable},
        {"workerCommand", settings.worker_command.empty() ? own_worker : settings.worker_command},
    };
  }

  [[nodiscard]] json AgentSettings(const Spec& spec, Role role) const override {
    json settings = Config(spec, role);
    // The model has been converted by the time that the agent starts.
    settings.erase("weightType");
    return settings;
  }

  [[nodiscard]] std::map<std::string, std::string> Files(const Spec& /*spec*/,
                                                         Role /*role*/) const override {
    return {};
  }

  [[nodiscard]] std::string ModelPath(const Spec& spec, Role /*role*/) const override {
    return ModelFileInPod(spec.model);
  }

  [[nodiscard]] std::string AdapterFolder(const Spec& spec) const override {
    return AdapterFolderInPod(spec.model);
  }

  void Equip(const api::PDDeployment& deployment, Role role, const Options& options, json& pod_spec,
             json& container) const override {
    const Spec& spec = deployment.spec;
    if (auto prepare = PrepareContainer(spec, options)) {
      Mount(*prepare, api::kScratchVolume, "/tmp", Access::kWrite);
      AddEnv(*prepare, api::EngineRoleOf(spec, role).env);
      pod_spec["initContainers"].push_back(*prepare);
    }
    AddModelVolumes(spec.model, pod_spec, container);
    AddOrderFiles(pod_spec, container);
  }

  [[nodiscard]] Result<json> UserConfig(const api::PDDeployment& deployment) const override {
    return Error{Code::kFailedPrecondition,
                 deployment.name +
                     " runs on the native engine, which has no MindIE settings; use --format "
                     "engine"};
  }
};

}  // namespace

const EngineRenderer& NativeRenderer() {
  static const Native kRenderer;
  return kRenderer;
}

}  // namespace tandem::render
