#include "operator/api/parse.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <utility>

#include "common/yaml/yaml.h"
#include "operator/api/engine.h"
#include "operator/api/fields.h"
#include "operator/api/layout.h"
#include "operator/api/model.h"
#include "operator/api/mounts.h"
#include "operator/api/names.h"
#include "operator/api/network_policy.h"
#include "operator/api/overlay.h"
#include "operator/api/paths.h"
#include "operator/api/placement.h"
#include "operator/api/pod_template.h"
#include "operator/api/rollout.h"
#include "operator/api/tls.h"

namespace tandem::api {
namespace {

// Looks no deeper than that, so any value is safe.
bool NestsBeyond(const nlohmann::json& value, std::size_t levels) {
  if (!value.is_structured()) {
    return false;
  }
  return levels == 0 || std::any_of(value.begin(), value.end(), [&](const nlohmann::json& item) {
           return NestsBeyond(item, levels - 1);
         });
}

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
  const std::vector<std::string_view> names = scenes.Names();
  spec.Require("scene", fmt::format("use one of: {}", fmt::join(names, ", ")));
  const auto name = spec.Text("scene", 63);
  const Scene* scene = name ? scenes.Find(*name) : nullptr;
  if (name && scene == nullptr) {
    spec.Fail("scene", fmt::format("{} is not supported; {}", Quote(*name), Suggest(*name, names)));
  }
  return scene;
}

// The scene as it is for the spec's engine. After a mistake, as it is for its default one.
const Scene* ChooseEngine(Fields& spec, const Scene* scene) {
  const auto engine = ReadEngine(spec);
  if (!engine || scene == nullptr || *engine == scene->engine) {
    return scene;
  }
  std::vector<std::string_view> offered = {RulesOf(scene->engine).name};
  for (const Scene& other : scene->other_engines) {
    if (other.engine == *engine) {
      return &other;
    }
    offered.push_back(RulesOf(other.engine).name);
  }
  spec.Fail("engine", fmt::format("the scene {} has settings only for {}; remove it", scene->name,
                                  fmt::join(offered, " and ")));
  return scene;
}

std::string ReadHostLogPath(Fields& spec) {
  const std::string path = ReadLine(spec, "hostLogPath", 1024);
  std::string folder = Normalized(path);
  if (!path.empty() && (!path.starts_with('/') || ClimbsOut(path) || folder == "/")) {
    spec.Fail("hostLogPath",
              Quote(path) + " is not a folder for logs; give an absolute path without \"..\"");
  }
  return folder;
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

std::vector<std::string> ReadWorkerCommand(Fields& role, const Scene* scene) {
  constexpr std::string_view kKey = "workerCommand";
  std::vector<std::string> command = role.Texts(kKey, 4096);
  if (!role.Has(kKey)) {
    return command;
  }
  // An entry that is not text has been reported, and is missing from `command`.
  const bool is_blank =
      command.empty() ? role.Json().at(kKey) == nlohmann::json::array() : command.front().empty();
  if (scene != nullptr && !RulesOf(scene->engine).has_own_ranks) {
    role.Fail(kKey, fmt::format("the {} engine starts its ranks itself; remove it",
                                RulesOf(scene->engine).name));
  } else if (is_blank) {
    role.Fail(kKey, "names no program; write [PROGRAM, ARGUMENT, ...], or remove it");
  }
  return command;
}

// The scene's variables come first, but for those that the user sets.
void AddSceneEnv(const RoleDefaults& defaults, std::vector<EnvVar>& env) {
  std::vector<EnvVar> added;
  for (const auto& entry : defaults.env) {
    if (std::ranges::find(env, entry.first, &EnvVar::name) == env.end()) {
      added.push_back({entry.first, entry.second});
    }
  }
  env.insert(env.begin(), added.begin(), added.end());
}

// Without a scene, `profile` is null too, and only what needs neither is checked.
RoleInput ReadEngineRole(Fields fields, Role role, const Scene* scene, const Profile* profile,
                         Spec& spec, Parsed& parsed) {
  EngineRole& settings = EngineRoleOf(spec, role);
  settings.pods = ReadPodSet(fields, EngineContainers());
  settings.pods.has_scaler = !fields.Has("replicas");
  settings.env = ReadEnv(fields);
  settings.worker_command = ReadWorkerCommand(fields, scene);
  const std::size_t errors_before = parsed.errors.size();
  const LayoutRequest request = ReadLayoutRequest(fields, Author::kUser);
  const bool readable = parsed.errors.size() == errors_before;
  RoleInput input = {fields.Object("config")};
  if (profile != nullptr) {
    AddSceneEnv(profile->Of(role), settings.env);
  }
  if (profile != nullptr && readable) {
    settings.layout = ResolveLayout(request, {*scene, *profile, role, settings.pods.replicas},
                                    fields, parsed.notes);
    input.has_layout = parsed.errors.size() == errors_before;
  }
  if (input.has_layout && !spec.devices.resource.empty()) {
    CheckDeviceRequest(settings.pods.pod_template, fields.PathOf("template"), spec.devices.resource,
                       settings.layout.ranks_per_pod, parsed.errors);
    CheckDeviceRequest(scene->pod_template, "the scene's template", spec.devices.resource,
                       settings.layout.ranks_per_pod, parsed.errors);
  }
  fields.RefuseUnknown();
  return input;
}

void ReadEngineRoles(Fields& fields, const Scene* scene, const Profile* profile,
                     PDDeployment& deployment, Parsed& parsed) {
  const auto read = [&](Role role) {
    return ReadEngineRole(fields.Object(RoleName(role)), role, scene, profile, deployment.spec,
                          parsed);
  };
  RoleInput prefill = read(Role::kPrefill);
  RoleInput decode = read(Role::kDecode);
  if (profile != nullptr) {
    Resolution resolution = {deployment.name, *profile,      prefill,     decode,
                             deployment.spec, parsed.errors, parsed.notes};
    RulesOf(scene->engine).resolve(resolution);
  } else {
    for (const EngineRules& engine : AllEngines()) {
      engine.check_config(prefill.config);
      engine.check_config(decode.config);
    }
  }
  prefill.config.RefuseUnknown();
  decode.config.RefuseUnknown();
}

Router ReadRouter(Fields fields) {
  Router router;
  router.pods = ReadPodSet(fields, {kRouterContainer, {}});
  Fields service = fields.Object("service");
  router.service_type = service.Choice("type", {"ClusterIP", "NodePort", "LoadBalancer"})
                            .value_or(router.service_type);
  router.service_port = service.Integer("port", {1, 65535}).value_or(router.service_port);
  service.RefuseUnknown();
  router.api_key_secret_name = ReadSecretName(fields, "apiKeySecretName");
  fields.RefuseUnknown();
  return router;
}

void ReadRecovery(Fields recovery, Spec& spec) {
  spec.startup_timeout_seconds = recovery.Integer("startupTimeoutSeconds", kStartupTimeoutRange)
                                     .value_or(spec.startup_timeout_seconds);
  spec.hang_timeout_seconds =
      recovery.Integer("hangTimeoutSeconds", {1, 86400}).value_or(spec.hang_timeout_seconds);
  spec.max_restarts = recovery.Integer("maxRestarts", {0, 1000}).value_or(spec.max_restarts);
  spec.restart_window_seconds =
      recovery.Integer("windowSeconds", {1, 86400}).value_or(spec.restart_window_seconds);
  spec.max_replacements =
      recovery.Integer("maxReplacements", {0, 1000}).value_or(spec.max_replacements);
  spec.resume_timeout_seconds =
      recovery.Integer("resumeTimeoutSeconds", {0, 3600}).value_or(spec.resume_timeout_seconds);
  recovery.RefuseUnknown();
}

const Profile& ApplyScene(const Scene& scene, Spec& spec, FieldErrors& errors) {
  spec.scene = scene.name;
  spec.engine = scene.engine;
  spec.devices = scene.devices;
  spec.scene_pod_template = scene.pod_template;
  spec.engine_data = scene.engine_data;
  spec.startup_timeout_seconds =
      scene.startup_timeout_seconds.value_or(spec.startup_timeout_seconds);
  spec.max_seq_len = spec.max_seq_len == 0 ? scene.max_seq_len : spec.max_seq_len;
  const Profile& profile = ChooseProfile(scene, spec.model.family, spec.max_seq_len, errors);
  spec.model.family = profile.family;
  spec.tier = profile.tier;
  return profile;
}

void ReadSpec(Fields fields, const Scenes& scenes, PDDeployment& deployment, Parsed& parsed) {
  Spec& spec = deployment.spec;
  const Scene* scene = ChooseEngine(fields, ReadScene(fields, scenes));
  spec.image = ReadImage(fields);
  spec.model = ReadModel(fields.Object("model"), deployment.name);
  if (scene != nullptr) {
    CheckEngineTakes(spec.model, scene->engine, parsed.errors);
  }
  spec.max_seq_len = fields.Integer("maxSeqLen", kMaxSeqLenRange).value_or(0);
  spec.host_log_path = ReadHostLogPath(fields);
  // Without a scene, the other fields are still checked.
  const Profile* profile = scene == nullptr ? nullptr : &ApplyScene(*scene, spec, parsed.errors);
  spec.tls = ReadTls(fields.Object("tls"), deployment.name,
                     scene == nullptr ? nullptr : &RulesOf(scene->engine), parsed.notes);
  spec.network_policy = ReadNetworkPolicy(fields.Object("networkPolicy"));
  ReadEngineRoles(fields, scene, profile, deployment, parsed);
  spec.router = ReadRouter(fields.Object("router"));
  if (scene != nullptr) {
    CheckMounts(spec, parsed.errors);
  }
  ReadRecovery(fields.Object("recovery"), spec);
  spec.drain_timeout_seconds =
      fields.Integer("drainTimeoutSeconds", {0, 3600}).value_or(spec.drain_timeout_seconds);
  spec.rollout = ReadRollout(fields.Object("rollout"), spec.startup_timeout_seconds);
  spec.placement = ReadPlacement(fields.Object("placement"));
  CheckPlacement(spec, parsed.errors, parsed.notes);
  fields.RefuseUnknown();
}

}  // namespace

Parsed ParsePDDeployment(const nlohmann::json& object, const Scenes& scenes) {
  Parsed parsed;
  // The API server stores far deeper templates than can be copied, or read back once stored.
  if (NestsBeyond(ValueAt(object, "/spec"_json_pointer), yaml::kMaxDepth)) {
    parsed.errors.push_back(
        {"spec", fmt::format("is nested more than {} levels deep; flatten its config and templates",
                             yaml::kMaxDepth)});
    return parsed;
  }
  Fields fields(object, "", parsed.errors);
  fields.Require("apiVersion", fmt::format("write {}", kApiVersion));
  fields.Choice("apiVersion", {kApiVersion});
  fields.Require("kind", fmt::format("write {}", kKind));
  fields.Choice("kind", {kKind});

  PDDeployment deployment;
  ReadMetadata(fields.Object("metadata"), deployment);
  ReadSpec(fields.Object("spec"), scenes, deployment, parsed);
  fields.Ignore("status");
  fields.RefuseUnknown();
  if (parsed.errors.empty()) {
    parsed.deployment = std::move(deployment);
  }
  return parsed;
}

}  // namespace tandem::api
