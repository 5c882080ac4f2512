#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "common/result.h"
#include "operator/api/types.h"
#include "operator/render/render.h"

namespace tandem::render {

// All that rendering knows about engines. `role` is prefill or decode.
class EngineRenderer {
 public:
  virtual ~EngineRenderer() = default;

  // The engine's part of the revision.
  [[nodiscard]] virtual nlohmann::json SharedSettings(const api::Spec& spec) const = 0;

  // The role's final settings, in the engine's own terms.
  [[nodiscard]] virtual nlohmann::json Config(const api::Spec& spec, api::Role role) const = 0;

  // The engine's message in tandem.v1.AgentConfig.
  [[nodiscard]] virtual nlohmann::json AgentSettings(const api::Spec& spec,
                                                     api::Role role) const = 0;

  // What the role's ConfigMap holds beside the agent's config, by file name.
  [[nodiscard]] virtual std::map<std::string, std::string> Files(const api::Spec& spec,
                                                                 api::Role role) const = 0;

  // Where the engine's container finds the model.
  [[nodiscard]] virtual std::string ModelPath(const api::Spec& spec, api::Role role) const = 0;

  // Where it finds adapters. Empty if it takes none.
  [[nodiscard]] virtual std::string AdapterFolder(const api::Spec& /*spec*/) const { return ""; }

  // Gives a pod's spec and its engine container the model, and whatever else the engine reads.
  virtual void Equip(const api::PDDeployment& deployment, api::Role role, const Options& options,
                     nlohmann::json& pod_spec, nlohmann::json& container) const = 0;

  // The deployment as a user_config.json for MindIE's own scripts.
  [[nodiscard]] virtual Result<nlohmann::json> UserConfig(
      const api::PDDeployment& deployment) const = 0;
};

const EngineRenderer& RendererOf(api::Engine engine);

// `config` and `env` for each of `prefill` and `decode`.
nlohmann::json EngineSettings(const api::Spec& spec);

}  // namespace tandem::render
