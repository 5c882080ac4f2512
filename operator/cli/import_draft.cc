#include "operator/cli/import_draft.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <utility>

#include "operator/api/mindie_settings.h"
#include "operator/api/names.h"
#include "operator/api/overlay.h"
#include "operator/api/paths.h"
#include "operator/cli/import_tls.h"

namespace tandem::cli {
namespace {

using api::Fields;
using api::Role;
using api::ValueAt;
using api::mindie::DeepSeek;
using api::mindie::Deploy;
using api::mindie::ModelEntry;
using api::mindie::Place;
using nlohmann::json;

// Each is tried on its own later. The public files have about 45.
constexpr std::size_t kMaxSettings = 500;
constexpr std::size_t kMaxText = 4096;

std::string TextAt(const json& section, const Place& place) {
  const json& value = ValueAt(section, place);
  return value.is_string() ? value.get<std::string>() : "";
}

std::string DeploymentName(const std::string& job) {
  const bool starts_with_letter = !job.empty() && std::isalpha(job.front()) != 0;
  std::string name = ((starts_with_letter ? "" : "mindie-") + job).substr(0, api::kMaxNameLength);
  return name.erase(name.find_last_not_of('-') + 1);
}

// The nearest folder, from `folder` up, that holds `path`. Only the root is too wide.
std::string Widened(const std::string& folder, const std::string& path) {
  for (std::filesystem::path wider = folder; wider.has_relative_path();
       wider = wider.parent_path()) {
    if (api::IsWithin(path, wider)) {
      return wider;
    }
  }
  return folder;
}

std::string Inside(const std::string& folder, const std::string& path) {
  return api::Normalized(std::filesystem::path(api::Normalized(path)).lexically_relative(folder));
}

// The value that has the effect of leaving a setting out, or null if there is none.
json ValueWhenAbsent(const Place& place, const json& scenes_value, const api::Scene& scene) {
  if (const json& value = ValueAt(scene.engine_data, Place("/serverDefaults") / place);
      !value.is_null()) {
    return value;
  }
  if (place == ModelEntry("plugin_params")) {
    return "";
  }
  if (place.back().ends_with("_local_tp") || place == DeepSeek("topk_scaling_factor")) {
    return 1;
  }
  return scenes_value.is_boolean() ? json(false) : json();
}

class Drafter {
 public:
  Drafter(const json& user_config, Imported& draft)
      : draft_(draft), top_(user_config, "", draft.errors), deploy_(top_.Object("deploy_config")) {}

  void Write(const api::Scenes& scenes) {
    const api::Scene* scene = CheckEssentials(scenes);
    if (!draft_.errors.empty()) {
      return;
    }
    const std::string name = DeploymentName(deploy_.Text("job_id", kMaxText).value_or(""));
    json spec = {{"scene", scene->name},
                 {"image", deploy_.Text("image_name", kMaxText).value_or("")},
                 {"model", Model()},
                 {"maxSeqLen", std::min(Length(Role::kPrefill), Length(Role::kDecode))},
                 {"tls", ImportTls(deploy_.Object("tls_config"), name, *scene, draft_.notes)}};
    spec["placement"]["gang"] = "Volcano";
    draft_.notes.push_back({"deploy_config",
                            "MindIE's scripts give each instance to Volcano as a gang, so "
                            "placement.gang is Volcano; their PriorityClasses, which put decode "
                            "first, are not carried, so name your own in each role's template"});
    if (const auto logs = deploy_.Text("mindie_host_log_path", kMaxText); logs && !logs->empty()) {
      spec["hostLogPath"] = *logs;
    }
    // Validating the manifest reports these.
    api::FieldErrors for_later;
    const api::Profile& profile =
        api::ChooseProfile(*scene, spec["model"].value("family", ""), spec["maxSeqLen"], for_later);
    for (const Role role : api::kEngineRoles) {
      json& settings = spec[api::RoleName(role)] = Shape(role);
      settings["config"] = Config(role, *scene, profile, spec["model"].contains("expertMapFile"));
      AddMounts(role, settings);
    }
    draft_.manifest = {{"apiVersion", api::kApiVersion},
                       {"kind", api::kKind},
                       {"metadata", {{"name", name}}},
                       {"spec", spec}};
  }

 private:
  [[nodiscard]] const json& Section(Role role) const {
    return ValueAt(top_.Json(), Place() / SectionKey(role));
  }

  [[nodiscard]] int Length(Role role) const { return Section(role).at(Deploy("maxSeqLen")); }

  const api::Scene* CheckEssentials(const api::Scenes& scenes) {
    constexpr std::string_view kAdvice = "give the user_config.json of a MindIE deployment";
    top_.Require("deploy_config", kAdvice);
    if (!draft_.errors.empty()) {
      return nullptr;
    }
    for (const char* key : {"hardware_type", "image_name", "job_id", "weight_mount_path"}) {
      deploy_.Require(key, kAdvice);
    }
    for (const Role role : api::kEngineRoles) {
      const auto refuse = [&](const Place& place, const std::string& message) {
        draft_.errors.push_back({api::mindie::Dotted(Place() / SectionKey(role) / place), message});
      };
      const json& length = ValueAt(Section(role), Deploy("maxSeqLen"));
      if (!length.is_number_integer() || length < 1 || length > api::kMaxSeqLenRange.max) {
        refuse(Deploy("maxSeqLen"), fmt::format("must be a whole number up to {}, not {}",
                                                api::kMaxSeqLenRange.max, api::Show(length)));
      }
      if (!TextAt(Section(role), ModelEntry("modelWeightPath")).starts_with('/')) {
        refuse(ModelEntry("modelWeightPath"), "must be an absolute path");
      } else if (Section(role).at(Deploy("ModelConfig")).size() != 1) {
        refuse(Deploy("ModelConfig"), "must have one entry, since a PDDeployment has one model");
      }
      if (api::mindie::Leaves(Section(role)).size() > kMaxSettings) {
        refuse(Place(), fmt::format("has more than {} settings", kMaxSettings));
      }
    }
    if (const auto job = deploy_.Text("job_id", kMaxText); job && !api::IsDnsLabel(*job)) {
      deploy_.Fail(
          "job_id",
          api::Quote(*job) +
              " is not a name; use up to 63 lower-case letters and digits, with '-' between them");
    }
    const auto hardware = deploy_.Text("hardware_type", kMaxText);
    const api::Scene* scene = hardware ? scenes.Find(*hardware) : nullptr;
    if (hardware && (scene == nullptr || !scene->engine_data.contains("serverDefaults"))) {
      deploy_.Fail("hardware_type", api::Quote(*hardware) +
                                        " is no MindIE scene's name or alias; write 800I_A2 or "
                                        "800I_A3, or add a scene with --scenes");
    }
    return scene;
  }

  json Model() {
    const json& decode = Section(Role::kDecode);
    const std::string weights = TextAt(decode, ModelEntry("modelWeightPath"));
    // At level 0 the map is not read, and the public files name one that does not exist.
    const std::string map = ValueAt(decode, DeepSeek("eplb/level")) == 0
                                ? ""
                                : TextAt(decode, DeepSeek("eplb/expert_map_file"));
    std::string folder = api::Normalized(deploy_.Text("weight_mount_path", kMaxText).value_or(""));
    if (!api::IsWithin(weights, Widened(folder, weights))) {
      folder = api::Normalized(weights);
    }
    for (const std::string& path :
         {weights, TextAt(Section(Role::kPrefill), ModelEntry("modelWeightPath")), map}) {
      folder = Widened(folder, path);
    }
    model_folder_ = folder;
    json model = {{"uri", "host://" + folder}};
    if (const std::string path = Inside(folder, weights); !path.empty()) {
      model["path"] = path;
    }
    if (!map.empty()) {
      model["expertMapFile"] = api::IsWithin(map, folder) ? Inside(folder, map) : map;
    }
    api::Put(model, Place("/name"), ValueAt(decode, ModelEntry("modelName")));
    if (!decode.contains(ModelEntry("models/deepseekv2"))) {
      model["family"] = api::kGenericFamily;
    }
    return model;
  }

  json Shape(Role role) {
    const char letter = api::RoleName(role).front();
    json shape;
    for (const auto& [field, key] :
         {std::pair("replicas", fmt::format("{}_instances_num", letter)),
          std::pair("podsPerReplica", fmt::format("single_{}_instance_pod_num", letter)),
          std::pair("ranksPerPod", fmt::format("{}_pod_npu_num", letter))}) {
      // A reader of its own, since `key` does not outlive the loop.
      Fields deploy = deploy_;
      deploy.Require(key, "give a count");
      shape[field] = deploy.Integer(key, {0, 1'000'000}).value_or(0);
    }
    for (const auto& [field, key] :
         {std::pair("dp", "dp"), std::pair("tp", "tp"), std::pair("cp", "cp"),
          std::pair("sp", "sp"), std::pair("pp", "pp"), std::pair("ep", "moe_ep"),
          std::pair("moeTp", "moe_tp")}) {
      api::Put(shape, Place("/parallelism") / field, ValueAt(Section(role), ModelEntry(key)));
    }
    return shape;
  }

  [[nodiscard]] json Config(Role role, const api::Scene& scene, const api::Profile& profile,
                            bool has_expert_map) const {
    json config = api::WithoutNulls(Section(role));
    for (const Place& place : api::mindie::Leaves(config)) {
      if (!api::mindie::DecidedBy(place).empty()) {
        config.at(place.parent_pointer()).erase(place.back());
      }
    }
    if (!has_expert_map && ValueAt(config, DeepSeek("eplb/level")) == 0) {
      api::Put(config, DeepSeek("eplb"), nullptr);
    }
    // A spec cannot remove what the scene sets, but it can mostly switch it off.
    const json& defaults = profile.Of(role).config;
    for (const Place& place : api::mindie::Leaves(defaults)) {
      if (!config.contains(place)) {
        api::Put(config, place, ValueWhenAbsent(place, defaults.at(place), scene));
      }
    }
    return config;
  }

  void AddMounts(Role role, json& settings) {
    const std::string key = fmt::format("{}_server_mount", api::RoleName(role));
    json volumes;
    json mounts;
    for (const auto& [host, container] :
         deploy_.Object("deploy_mount_path").TextMap(key, kMaxText)) {
      // The public files have ${placeholders} here.
      const bool is_placeholder = host.find("${") != std::string::npos;
      const bool is_mounted_with_model =
          api::Normalized(host) == api::Normalized(container) && api::IsWithin(host, model_folder_);
      if (!is_placeholder && !is_mounted_with_model) {
        const std::string name = fmt::format("host-{}", volumes.size());
        volumes.push_back({{"name", name}, {"hostPath", {{"path", host}}}});
        mounts.push_back({{"name", name}, {"mountPath", container}});
      }
    }
    if (!volumes.empty()) {
      const json engine = {{"name", api::kEngineContainer}, {"volumeMounts", mounts}};
      settings["template"]["spec"] = {{"volumes", volumes}, {"containers", json::array({engine})}};
    }
  }

  Imported& draft_;
  Fields top_;
  Fields deploy_;
  // Of model.uri. Pods have it at the same path.
  std::string model_folder_;
};

}  // namespace

std::string SectionKey(Role role) {
  return fmt::format("mindie_server_{}_config", api::RoleName(role));
}

Imported DraftManifest(const json& user_config, const api::Scenes& scenes) {
  Imported draft;
  Drafter(user_config, draft).Write(scenes);
  return draft;
}

}  // namespace tandem::cli
