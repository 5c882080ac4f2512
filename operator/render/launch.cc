#include "operator/render/launch.h"

#include <fmt/core.h>

#include "operator/render/object.h"

namespace tandem::render {
namespace {

using nlohmann::json;

std::string QualifiedName(const api::PDDeployment& deployment) {
  return deployment.namespace_name + "/" + deployment.name;
}

json NativeSettings(const api::NativeConfig& config) {
  return {
      {"maxBatchSize", config.max_batch_size},
      {"maxBatchTokens", config.max_batch_tokens},
      {"maxQueueSize", config.max_queue_size},
      {"threads", config.threads},
      {"deterministic", config.deterministic},
      {"workerCommand", json::array({"tandem-worker", "serve"})},
  };
}

}  // namespace

std::string Revision(const api::Spec& spec, const std::string& engine_image) {
  // Validation has made the roles equal in these.
  const api::NativeConfig& shared = spec.prefill.config;
  return ShortHash({
      {"engine", spec.engine},
      {"image", engine_image},
      {"source", spec.model.source},
      {"location", spec.model.location},
      {"path", spec.model.path},
      {"name", spec.model.name},
      {"revision", spec.model.revision},
      {"maxSeqLen", spec.max_seq_len},
      {"maxBatchSize", shared.max_batch_size},
      {"deterministic", shared.deterministic},
      {"weightType", shared.weight_type},
  });
}

json AgentConfig(const api::PDDeployment& deployment, api::Role role, const std::string& revision,
                 const std::string& model_file) {
  const api::Spec& spec = deployment.spec;
  json config = {
      {"deployment", QualifiedName(deployment)},
      {"role", role == api::Role::kPrefill ? "ROLE_PREFILL" : "ROLE_DECODE"},
      {"revision", revision},
      {"model", {{"name", spec.model.name}, {"path", model_file}}},
      {"maxSeqLen", spec.max_seq_len},
      {"drainTimeoutSeconds", spec.drain_timeout_seconds},
      {"startupTimeoutSeconds", spec.startup_timeout_seconds},
  };
  switch (spec.engine) {
    case api::Engine::kNative:
      config["native"] = NativeSettings(api::EngineRoleOf(spec, role).config);
      break;
  }
  return config;
}

std::vector<std::string> PrepareArguments(const api::Spec& spec, const std::string& volume,
                                          const std::string& link) {
  const api::Model& model = spec.model;
  const bool from_hub = model.source == api::ModelSource::kHub;
  std::vector<std::string> arguments = {
      "prepare",
      from_hub ? "hf://" + model.location : volume,
      "--link=" + link,
      "--weight-type=" + spec.prefill.config.weight_type,
  };
  if (!model.path.empty()) {
    arguments.push_back("--path=" + model.path);
  }
  if (from_hub && !model.revision.empty()) {
    arguments.push_back("--revision=" + model.revision);
  }
  return arguments;
}

std::vector<std::string> RouterArguments(const api::PDDeployment& deployment,
                                         const std::vector<std::string>& instances) {
  std::vector<std::string> arguments = {
      "--deployment=" + QualifiedName(deployment),
      fmt::format("--drain-timeout={}", deployment.spec.drain_timeout_seconds),
  };
  for (const std::string& instance : instances) {
    arguments.push_back("--instances=" + instance);
  }
  return arguments;
}

}  // namespace tandem::render
