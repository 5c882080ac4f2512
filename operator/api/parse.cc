#include "operator/api/parse.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <utility>

#include "operator/api/engine.h"
#include "operator/api/fields.h"
#include "operator/api/model.h"
#include "operator/api/names.h"
#include "operator/api/native_config.h"
#include "operator/api/pod_template.h"

namespace tandem::api {
namespace {

// Leaves room in a 63-character pod name for the role, the template hash and the index.
constexpr std::size_t kMaxNameLength = 40;

void ReadMetadata(Fields metadata, PDDeployment& deployment) {
  metadata.Require("name", "name the deployment");
  if (auto name = metadata.Text("name", kMaxNameLength)) {
    if (!IsDnsLabel(*name) || std::isdigit(name->front()) != 0) {
      metadata.Fail("name", Quote(*name) +
                                " cannot begin a Service's name; start with a letter, and use only "
                                "lower-case letters and digits with '-' between them");
    }
    deployment.name = *std::move(name);
  }
  if (auto name = metadata.Text("namespace", 63); name && !name->empty()) {
    if (!IsDnsLabel(*name)) {
      metadata.Fail("namespace",
                    Quote(*name) + " is not a namespace; use lower-case letters, digits and '-'");
    }
    deployment.namespace_name = *std::move(name);
  }
  deployment.uid = metadata.Text("uid", 128).value_or("");
  if (metadata.Has("generation") && metadata.Json().at("generation").is_number_integer()) {
    deployment.generation = metadata.Json().at("generation");
  }
  metadata.RefuseMisspelt({"name", "namespace", "labels", "annotations"});
}

const Scene* ReadScene(Fields& spec, const Scenes& scenes) {
  std::vector<std::string_view> names;
  for (const Scene& scene : scenes) {
    names.emplace_back(scene.name);
  }
  spec.Require("scene", fmt::format("use one of: {}", fmt::join(names, ", ")));
  const auto name = spec.Choice("scene", names);
  return name ? &*std::ranges::find(scenes, *name, &Scene::name) : nullptr;
}

std::string ReadImage(Fields& spec) {
  std::string image = spec.Text("image", 512).value_or("");
  if (!std::ranges::all_of(image, [](unsigned char letter) { return std::isgraph(letter) != 0; })) {
    spec.Fail("image", Quote(image) + " is not an image; write REGISTRY/NAME:TAG without spaces");
  }
  return image;
}

PodSet ReadPodSet(Fields& role, const OwnContainers& own) {
  PodSet pods;
  pods.replicas = role.Integer("replicas", {0, 1000}).value_or(pods.replicas);
  pods.pod_template = ReadPodTemplate(role.Object("template"), own);
  return pods;
}

std::vector<EnvVar> ReadEnv(Fields& role) {
  std::vector<EnvVar> env;
  for (Fields& entry : role.Objects("env", 128)) {
    entry.Require("name", "name the variable");
    const auto name = entry.Text("name", 253);
    const auto value = entry.Text("value", 32768);
    entry.RefuseUnknown();
    if (!name) {
      continue;
    }
    if (!IsVariableName(*name)) {
      entry.Fail("name", Quote(*name) +
                             " is not a variable's name; use letters, digits and '_', and no digit "
                             "first");
    } else if (std::ranges::find(env, *name, &EnvVar::name) != env.end()) {
      entry.Fail("name", Quote(*name) + " appears twice; remove one");
    }
    env.push_back({*name, value.value_or("")});
  }
  return env;
}

EngineRole ReadEngineRole(Fields fields, const NativeConfig& defaults) {
  const OwnContainers own = {kEngineContainer, {kInstallAgentContainer, kPrepareModelContainer}};
  EngineRole role = {
      .pods = ReadPodSet(fields, own),
      .config = ReadNativeConfig(fields.Object("config"), defaults),
      .env = ReadEnv(fields),
  };
  fields.RefuseUnknown();
  return role;
}

Router ReadRouter(Fields fields) {
  Router router;
  router.pods = ReadPodSet(fields, {kRouterContainer, {}});
  Fields service = fields.Object("service");
  router.service_type = service.Choice("type", {"ClusterIP", "NodePort", "LoadBalancer"})
                            .value_or(router.service_type);
  router.service_port = service.Integer("port", {1, 65535}).value_or(router.service_port);
  service.RefuseUnknown();
  fields.RefuseUnknown();
  return router;
}

void ReadTimeouts(Fields& fields, Spec& spec) {
  Fields recovery = fields.Object("recovery");
  spec.startup_timeout_seconds =
      recovery.Integer("startupTimeoutSeconds", {1, 86400}).value_or(spec.startup_timeout_seconds);
  recovery.RefuseUnknown();
  spec.drain_timeout_seconds =
      fields.Integer("drainTimeoutSeconds", {0, 3600}).value_or(spec.drain_timeout_seconds);
}

Spec ReadSpec(Fields fields, const std::string& name, const Scenes& scenes, FieldErrors& errors) {
  const Scene* scene = ReadScene(fields, scenes);
  // Without a scene, the other fields are still checked.
  const Scene defaults = scene != nullptr ? *scene : Scene{};
  Spec spec;
  spec.scene = defaults.name;
  spec.engine = ReadEngine(fields).value_or(defaults.engine);
  spec.image = ReadImage(fields);
  spec.model = ReadModel(fields.Object("model"), name);
  spec.max_seq_len = fields.Integer("maxSeqLen", kMaxSeqLenRange).value_or(defaults.max_seq_len);
  spec.prefill = ReadEngineRole(fields.Object("prefill"), defaults.prefill);
  spec.decode = ReadEngineRole(fields.Object("decode"), defaults.decode);
  if (scene != nullptr) {
    CheckRolesAgree(spec.prefill.config, spec.decode.config, errors);
  }
  spec.router = ReadRouter(fields.Object("router"));
  ReadTimeouts(fields, spec);
  fields.RefuseUnknown();
  return spec;
}

}  // namespace

Parsed ParsePDDeployment(const nlohmann::json& object, const Scenes& scenes) {
  Parsed parsed;
  Fields fields(object, "", parsed.errors);
  fields.Require("apiVersion", fmt::format("write {}", kApiVersion));
  fields.Choice("apiVersion", {kApiVersion});
  fields.Require("kind", fmt::format("write {}", kKind));
  fields.Choice("kind", {kKind});

  PDDeployment deployment;
  ReadMetadata(fields.Object("metadata"), deployment);
  deployment.spec = ReadSpec(fields.Object("spec"), deployment.name, scenes, parsed.errors);
  fields.Ignore("status");
  fields.RefuseUnknown();
  if (parsed.errors.empty()) {
    parsed.deployment = std::move(deployment);
  }
  return parsed;
}

}  // namespace tandem::api
