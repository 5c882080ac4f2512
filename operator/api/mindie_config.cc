#include "operator/api/mindie_config.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "operator/api/mindie_ranges.h"
#include "operator/api/mindie_settings.h"
#include "operator/api/mindie_shape.h"
#include "operator/api/mindie_spec.h"
#include "operator/api/names.h"
#include "operator/api/overlay.h"
#include "operator/api/paths.h"

namespace tandem::api::mindie {
namespace {

using nlohmann::json;

json ReadSections(Fields& config) {
  json sections = json::object();
  for (const char* key : {"ServerConfig", "BackendConfig", "LogConfig"}) {
    if (const Fields section = config.Object(key); !section.Json().empty()) {
      sections[key] = WithoutNulls(section.Json());
    }
  }
  if (const auto adjusts = config.Boolean("EnableDynamicAdjustTimeoutConfig")) {
    sections["EnableDynamicAdjustTimeoutConfig"] = *adjusts;
  }
  return sections;
}

// What follows from the spec, but a role's `config` may change.
json SpecDefaults(const Spec& spec, Role role) {
  json section;
  section[ModelEntry("modelWeightPath")] = PathInPod(spec.model, spec.model.path);
  section[Deploy("maxInputTokenLen")] = spec.max_seq_len;
  section[Schedule("maxPrefillTokens")] = spec.max_seq_len;
  if (role == Role::kDecode) {
    section[Schedule("maxIterTimes")] = spec.max_seq_len;
  }
  return section;
}

// Each server then has one tensor-parallel group, which must lie inside a pod.
bool CanDistribute(const Layout& layout) {
  return layout.parallelism.dp > 1 && layout.ranks_per_pod % layout.parallelism.tp == 0;
}

json DecidedSettings(const Spec& spec, const Layout& layout, bool distributed) {
  const Parallelism& degrees = layout.parallelism;
  std::vector<int> devices(distributed ? degrees.tp : layout.ranks_per_pod);
  std::iota(devices.begin(), devices.end(), 0);
  json section;
  section[Server("inferMode")] = "dmi";
  section[Server("distDPServerEnabled")] = distributed;
  section[Schedule("distributedEnable")] = distributed;
  section[Backend("multiNodesInferEnabled")] = layout.pods > 1 && !distributed;
  section[Backend("npuDeviceIds")] = json::array({devices});
  section[Deploy("maxSeqLen")] = spec.max_seq_len;
  section[Deploy("ModelConfig/0")] = {
      {"modelName", spec.model.name},
      {"worldSize", devices.size()},
      {"dp", degrees.dp},
      {"tp", degrees.tp},
      {"cp", degrees.cp},
      {"sp", degrees.sp},
      {"pp", degrees.pp},
      {"moe_ep", degrees.ep},
      {"moe_tp", degrees.moe_tp},
  };
  return section;
}

// A spec cannot remove a setting, so those that it has switched off go here.
void Tidy(const json& user, json& section) {
  if (const json& plugins = ValueAt(section, ModelEntry("plugin_params"));
      plugins.is_string() && plugins.get_ref<const std::string&>().empty()) {
    Put(section, ModelEntry("plugin_params"), nullptr);
  }
  const Place scaling = DeepSeek("topk_scaling_factor");
  if (!user.contains(scaling) && ValueAt(user, DeepSeek("enable_init_routing_cutoff")) == false) {
    Put(section, scaling, nullptr);
  }
  // Kubernetes turns 1.0 into 1.
  if (const json& factor = ValueAt(section, scaling); factor.is_number()) {
    Put(section, scaling, factor.get<double>());
  }
}

void CheckWeightsPath(const json& settings, Role role, const Resolution& resolution) {
  const Place weights = ModelEntry("modelWeightPath");
  const std::string folder = VolumeFolder(resolution.spec.model);
  if (settings.contains(weights) && !IsWithin(settings.at(weights).get<std::string>(), folder)) {
    resolution.errors.push_back(
        {FieldOf(role, weights),
         fmt::format("{} may not leave its volume; give a path under {}",
                     Quote(settings.at(weights).get<std::string>()), Quote(folder))});
  }
}

void CheckUserSettings(const json& user, Role role, const Resolution& resolution) {
  CheckWeightsPath(user, role, resolution);
  const Layout& layout = EngineRoleOf(resolution.spec, role).layout;
  const Place distributed = Server("distDPServerEnabled");
  if (resolution.Of(role).has_layout && ValueAt(user, distributed) == true &&
      !CanDistribute(layout)) {
    resolution.errors.push_back(
        {FieldOf(role, distributed),
         fmt::format("needs dp > 1 and a tp that divides a pod's {} ranks, not dp {} and tp {}; "
                     "remove it",
                     layout.ranks_per_pod, layout.parallelism.dp, layout.parallelism.tp)});
  }
}

MindieConfig ResolveRole(Role role, const Resolution& resolution) {
  const Spec& spec = resolution.spec;
  const RoleDefaults& defaults = resolution.profile.Of(role);
  const bool has_map = !spec.model.expert_map_file.empty() && !defaults.expert_map_config.empty();
  MindieConfig config = {.section = SpecDefaults(spec, role),
                         .server = ValueAt(spec.engine_data, "/serverDefaults"_json_pointer)};
  json known = config.server;
  Overlay(known, spec.engine_data.value("optionalSettings", json::object()));
  Overlay(known, config.section);
  Overlay(known, DecidedSettings(spec, {}, false));

  json of_scene = defaults.config;
  if (has_map) {
    Overlay(of_scene, defaults.expert_map_config);
  }
  const std::string prefix = FieldOf(role, Place());
  // A scene's author may bring in new settings, which its users need not hear about.
  FieldErrors unshown;
  of_scene = KeepWellFormed(of_scene, known, prefix, resolution.errors, unshown);
  CheckWeightsPath(of_scene, role, resolution);
  Overlay(config.section, of_scene);
  Overlay(known, of_scene);

  const json user = KeepWellFormed(ReadSections(resolution.Of(role).config), known, prefix,
                                   resolution.errors, resolution.notes);
  CheckUserSettings(user, role, resolution);
  Overlay(config.section, user);
  Tidy(user, config.section);

  const Layout& layout = EngineRoleOf(spec, role).layout;
  config.distributed =
      ValueAt(config.section, Server("distDPServerEnabled")) == true && CanDistribute(layout);
  Overlay(config.section, DecidedSettings(spec, layout, config.distributed));
  if (has_map) {
    Put(config.section, DeepSeek("eplb/expert_map_file"),
        PathInPod(spec.model, spec.model.expert_map_file));
  }
  Overlay(config.server, config.section);
  CheckRanges(config.server, role, resolution.errors);
  if (resolution.Of(role).has_layout) {
    CheckFitsLayout(config.server, layout, role, resolution.errors);
  }
  return config;
}

void AddEnv(const Spec& spec, bool distributed, std::vector<EnvVar>& env) {
  const auto add = [&](const std::string& name, const std::string& value) {
    if (std::ranges::find(env, name, &EnvVar::name) == env.end()) {
      env.push_back({name, value});
    }
  };
  if (distributed) {
    add("MINDIE_ENABLE_DP_DISTRIBUTED", "1");
  }
  if (!spec.host_log_path.empty()) {
    add("MINDIE_LOG_PATH", kLogFolder);
    add("ASCEND_PROCESS_LOG_PATH", kLogFolder);
  }
}

void CheckRolesAgree(const json& prefill, const json& decode, const Resolution& resolution) {
  for (const Place& place : {Schedule("cacheBlockSize"), DeepSeek("kv_cache_options/enable_nz")}) {
    if (ValueAt(prefill, place) != ValueAt(decode, place)) {
      resolution.errors.push_back(
          {FieldOf(Role::kDecode, place),
           fmt::format("is {} but prefill's is {}; give both roles the same value, or decode "
                       "cannot use prefill's KV cache",
                       Show(ValueAt(decode, place)), Show(ValueAt(prefill, place)))});
    }
  }
  if (const Place plugin = ModelEntry("plugin_params");
      prefill.contains(plugin) != decode.contains(plugin)) {
    resolution.notes.push_back({FieldOf(Role::kDecode, plugin),
                                "only one role has a plugin; MTP adds a layer to the KV cache, so "
                                "switch it on or off in both"});
  }
}

}  // namespace

void CheckData(Fields& data, const json& original) {
  data.Require("serverDefaults", "extend mindie-server, or a scene that does");
  // In the merged defaults, a misspelt setting would vouch for itself.
  json known = ValueAt(original, "/serverDefaults"_json_pointer);
  Overlay(known, data.Object("optionalSettings").Json());
  FieldErrors mistakes;
  FieldErrors unshown;
  KeepWellFormed(data.Object("serverDefaults").Json(), known, "", mistakes, unshown);
  for (const FieldError& mistake : mistakes) {
    data.Fail("serverDefaults", Describe(mistake));
  }
  data.Object("userConfig");
  data.Boolean("ccae");
  data.Boolean("superPods");
}

void CheckSections(Fields& config) {
  ReadSections(config);
}

void Resolve(Resolution& resolution) {
  CheckSpec(resolution);
  Spec& spec = resolution.spec;
  MindieConfig prefill = ResolveRole(Role::kPrefill, resolution);
  MindieConfig decode = ResolveRole(Role::kDecode, resolution);
  CheckRolesAgree(prefill.server, decode.server, resolution);
  // Prefill admits a request, so it must know how long decode lets an answer grow.
  if (const Place limit = Schedule("maxIterTimes"); !prefill.section.contains(limit)) {
    Put(prefill.server, limit, ValueAt(decode.server, limit));
  }
  AddEnv(spec, prefill.distributed, spec.prefill.env);
  AddEnv(spec, decode.distributed, spec.decode.env);
  spec.prefill.config = std::move(prefill);
  spec.decode.config = std::move(decode);
}

}  // namespace tandem::api::mindie
