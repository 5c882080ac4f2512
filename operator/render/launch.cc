#include "operator/render/launch.h"

#include <fmt/core.h>

#include "operator/api/engine.h"
#include "operator/render/engine.h"
#include "operator/render/object.h"
#include "operator/render/secrets.h"

namespace tandem::render {
namespace {

using nlohmann::json;

std::string QualifiedName(const api::PDDeployment& deployment) {
  return deployment.namespace_name + "/" + deployment.name;
}

const char* SchemeOf(api::ModelSource source) {
  if (source == api::ModelSource::kHost) {
    return "host://";
  }
  return source == api::ModelSource::kClaim ? "pvc://" : "hf://";
}

// What Revision hashes, less the engine's image, by the names that a user knows.
json RevisionTerms(const api::Spec& spec) {
  json terms = json::array();
  const auto add = [&terms](const std::string& field, const json& value) {
    const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    terms.push_back({{"field", field}, {"value", text}});
  };
  add("engine", std::string(api::RulesOf(spec.engine).name));
  add("model.uri", SchemeOf(spec.model.source) + spec.model.location);
  add("model.path", spec.model.path);
  add("model.name", spec.model.name);
  add("model.revision", spec.model.revision);
  add("maxSeqLen", spec.max_seq_len);
  add("tls.management", PodSecretName(spec.tls));
  const json shared = RendererOf(spec.engine).SharedSettings(spec);
  if (!shared.is_object()) {
    add("config", shared);
    return terms;
  }
  for (const auto& setting : shared.items()) {
    add("config." + setting.key(), setting.value());
  }
  return terms;
}

}  // namespace

std::string Revision(const api::Spec& spec, const std::string& engine_image) {
  return ShortHash({
      {"engine", spec.engine},
      {"image", engine_image},
      {"source", spec.model.source},
      {"location", spec.model.location},
      {"path", spec.model.path},
      {"name", spec.model.name},
      {"revision", spec.model.revision},
      {"maxSeqLen", spec.max_seq_len},
      // Pods under another authority, or none, could not reach each other.
      {"tls", PodSecretName(spec.tls)},
      {"settings", RendererOf(spec.engine).SharedSettings(spec)},
  });
}

json AgentConfig(const api::PDDeployment& deployment, api::Role role, const std::string& revision,
                 const ModelPaths& paths) {
  const api::Spec& spec = deployment.spec;
  json config = {
      {"deployment", QualifiedName(deployment)},
      {"role", role == api::Role::kPrefill ? "ROLE_PREFILL" : "ROLE_DECODE"},
      {"revision", revision},
      {"revisionTerms", RevisionTerms(spec)},
      {"model", {{"name", spec.model.name}, {"path", paths.model}}},
      {"maxSeqLen", spec.max_seq_len},
      {"drainTimeoutSeconds", spec.drain_timeout_seconds},
      {"startupTimeoutSeconds", spec.startup_timeout_seconds},
      {"hangTimeoutSeconds", spec.hang_timeout_seconds},
      {"maxRestarts", spec.max_restarts},
      {"restartWindowSeconds", spec.restart_window_seconds},
  };
  if (!paths.adapter_folder.empty()) {
    config["model"]["adapterFolder"] = paths.adapter_folder;
  }
  config[api::RulesOf(spec.engine).name] = RendererOf(spec.engine).AgentSettings(spec, role);
  return config;
}

std::vector<std::string> MemberArguments(const std::string& instance, int member,
                                         const std::string& leader) {
  std::vector<std::string> arguments = {"--instance=" + instance};
  if (!leader.empty()) {
    arguments.push_back(fmt::format("--pod-index={}", member));
    arguments.push_back("--leader=" + leader);
  }
  return arguments;
}

std::vector<std::string> PrepareArguments(const api::Spec& spec, const std::string& volume,
                                          const std::string& link) {
  const api::Model& model = spec.model;
  const bool from_hub = model.source == api::ModelSource::kHub;
  std::vector<std::string> arguments = {
      "prepare",
      from_hub ? "hf://" + model.location : volume,
      "--link=" + link,
      "--weight-type=" + std::get<api::NativeConfig>(spec.prefill.config).weight_type,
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
      fmt::format("--resume-timeout={}", deployment.spec.resume_timeout_seconds),
  };
  for (const std::string& instance : instances) {
    arguments.push_back("--instances=" + instance);
  }
  return arguments;
}

}  // namespace tandem::render
