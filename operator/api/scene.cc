#include "operator/api/scene.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "operator/api/engine.h"
#include "operator/api/names.h"
#include "operator/api/overlay.h"
#include "operator/api/pod_template.h"

namespace tandem::api {
namespace {

using nlohmann::json;

// Of families, and of each one's tiers.
constexpr std::size_t kMaxNamedEntries = 32;

void ReadEnv(Fields& role, std::map<std::string, std::string>& env) {
  for (const auto& [name, value] : role.TextMap("env", 32768)) {
    if (!IsVariableName(name)) {
      role.Fail("env", Quote(name) + " is not a variable's name; use letters, digits and '_'");
    }
    env[name] = value;
  }
  for (const auto& item : ValueAt(role.Json(), "/env"_json_pointer).items()) {
    if (item.value().is_null()) {
      env.erase(item.key());
    }
  }
}

void LayOver(Fields role, RoleDefaults& defaults) {
  const LayoutRequest layout = ReadLayoutRequest(role, Author::kScene);
  LayoutRequest& merged = defaults.layout;
  merged = {layout.pods ? layout.pods : merged.pods,
            layout.ranks_per_pod ? layout.ranks_per_pod : merged.ranks_per_pod,
            layout.degrees ? layout.degrees : merged.degrees};
  if (auto usual = role.Integers("usualPodsPerReplica", kPodsPerReplicaRange); !usual.empty()) {
    defaults.usual_pods = std::move(usual);
  }
  ReadEnv(role, defaults.env);
  Overlay(defaults.config, role.Object("config").Json());
  Overlay(defaults.expert_map_config, role.Object("expertMapConfig").Json());
  role.RefuseUnknown();
}

// A scene, a family and a tier each have `both`, `prefill` and `decode`.
void ApplyLayer(Fields& layer, Profile& profile) {
  const Fields both = layer.Object("both");
  LayOver(both, profile.prefill);
  // Its mistakes have just been reported.
  FieldErrors repeated;
  LayOver(Fields(both.Json(), "", repeated), profile.decode);
  LayOver(layer.Object("prefill"), profile.prefill);
  LayOver(layer.Object("decode"), profile.decode);
}

// Only reports the layer's mistakes: SettleRoles gives a profile its settings.
void CheckLayer(Fields& layer) {
  Profile unused;
  ApplyLayer(layer, unused);
}

std::vector<std::pair<std::string, Fields>> NamedEntries(Fields& parent, std::string_view key) {
  Fields map = parent.Object(key);
  if (map.Json().size() > kMaxNamedEntries) {
    parent.Fail(key,
                fmt::format("has {} entries; keep it to {}", map.Json().size(), kMaxNamedEntries));
    return {};
  }
  std::vector<std::pair<std::string, Fields>> entries;
  for (const auto& item : map.Json().items()) {
    if (item.key().empty() || !IsLabelValue(item.key())) {
      map.Fail(item.key(), "is not a name; use letters and digits, with '-' or '_' between them");
    }
    entries.emplace_back(item.key(), map.Object(item.key()));
  }
  return entries;
}

std::vector<Profile> ReadFamily(Fields& family, const std::string& family_name) {
  CheckLayer(family);
  std::vector<Profile> tiers;
  for (auto& [name, tier] : NamedEntries(family, "tiers")) {
    CheckLayer(tier);
    Profile profile = {.family = family_name, .tier = name};
    tier.Require("maxSeqLen", "give the longest sequence that the tier holds");
    profile.max_seq_len = tier.Integer("maxSeqLen", kMaxSeqLenRange).value_or(0);
    const auto twin = std::ranges::find(tiers, profile.max_seq_len, &Profile::max_seq_len);
    if (profile.max_seq_len != 0 && twin != tiers.end()) {
      tier.Fail("maxSeqLen", fmt::format("is also that of the tier {}; change one", twin->tier));
    }
    tier.RefuseUnknown();
    tiers.push_back(std::move(profile));
  }
  family.RefuseUnknown();
  std::ranges::sort(tiers, {}, &Profile::max_seq_len);
  return tiers.empty() ? std::vector{Profile{.family = family_name}} : tiers;
}

std::vector<Profile> ReadProfiles(Fields& scene) {
  CheckLayer(scene);
  std::vector<Profile> profiles;
  for (auto& [name, family] : NamedEntries(scene, "families")) {
    const std::vector<Profile> tiers = ReadFamily(family, name);
    profiles.insert(profiles.end(), tiers.begin(), tiers.end());
  }
  if (std::ranges::find(profiles, kGenericFamily, &Profile::family) == profiles.end()) {
    profiles.push_back({.family = std::string(kGenericFamily)});
  }
  return profiles;
}

// In the merged document an inherited tier would beat what a scene says for all its tiers. So the
// roles' settings are laid down a document at a time, and the last word is the newest scene's.
void SettleRoles(const Lineage& lineage, Profile& profile) {
  // Mistakes have been reported from the merged document.
  FieldErrors repeated;
  for (const json& document : lineage.documents) {
    Fields scene(document, "", repeated);
    Fields family = scene.Object("families").Object(profile.family);
    Fields tier = family.Object("tiers").Object(profile.tier);
    for (Fields* layer : {&scene, &family, &tier}) {
      ApplyLayer(*layer, profile);
    }
  }
}

std::string ReadKey(Fields& fields, std::string_view key) {
  const auto name = fields.Text(key, 253);
  if (name && !IsQualifiedName(*name)) {
    fields.Fail(key, Quote(*name) + " is not a key; write NAME or example.com/NAME");
  }
  return name.value_or("");
}

Devices ReadDevices(Fields fields) {
  if (!fields.Json().empty()) {
    fields.Require("perNode", "give the number of devices in a node");
  }
  Devices devices = {ReadKey(fields, "resource"),
                     fields.Integer("perNode", kRanksPerPodRange).value_or(0),
                     ReadKey(fields, "worldSizeAnnotation")};
  if (const auto variable = fields.Text("visibilityVariable", 253)) {
    if (!IsVariableName(*variable)) {
      fields.Fail("visibilityVariable",
                  Quote(*variable) + " is not a variable's name; use letters, digits and '_'");
    }
    devices.visibility_variable = *variable;
  }
  fields.RefuseUnknown();
  return devices;
}

json OriginalData(const Lineage& lineage, const EngineRules& engine) {
  for (const json& document : lineage.documents) {
    if (document.contains(engine.name)) {
      return document.at(engine.name);
    }
  }
  return nullptr;
}

std::vector<std::string_view> FamiliesOf(const Scene& scene) {
  std::vector<std::string_view> families;
  for (const Profile& profile : scene.profiles) {
    if (families.empty() || families.back() != profile.family) {
      families.emplace_back(profile.family);
    }
  }
  return families;
}

}  // namespace

Scene ReadScene(const Lineage& lineage, FieldErrors& errors) {
  Fields fields(lineage.merged, "", errors);
  fields.Ignore("extends");
  fields.Ignore("engines");
  fields.Require("name", "name the scene");
  fields.Require("engine", "name one, or extend a scene that does");
  fields.Require("maxSeqLen", "a scene gives every default");
  Scene scene = {
      .name = fields.Text("name", 63).value_or("unnamed"),
      .aliases = fields.Texts("aliases", 63),
      .engine = ReadEngine(fields).value_or(Engine::kNative),
      .max_seq_len = fields.Integer("maxSeqLen", kMaxSeqLenRange).value_or(0),
      .startup_timeout_seconds = fields.Integer("startupTimeoutSeconds", kStartupTimeoutRange),
      .devices = ReadDevices(fields.Object("devices")),
      .pod_template = ReadPodTemplate(fields.Object("template"), EngineContainers()),
      .profiles = ReadProfiles(fields),
  };
  for (Profile& profile : scene.profiles) {
    SettleRoles(lineage, profile);
  }
  if (scene.name.empty() || !IsLabelValue(scene.name)) {
    fields.Fail("name", Quote(scene.name) + " is not a name; use letters, digits, '-' and '_'");
  }
  scene.family = fields.Choice("family", FamiliesOf(scene)).value_or(std::string(kGenericFamily));
  const EngineRules& engine = RulesOf(scene.engine);
  Fields data = fields.Object(engine.name);
  engine.check_data(data, OriginalData(lineage, engine));
  data.RefuseUnknown();
  scene.engine_data = data.Json();
  fields.RefuseUnknown();
  return scene;
}

const Profile& ChooseProfile(const Scene& scene, std::string_view family, int max_seq_len,
                             FieldErrors& errors) {
  const std::vector<std::string_view> families = FamiliesOf(scene);
  if (std::ranges::find(families, family) == families.end()) {
    if (!family.empty()) {
      errors.push_back(
          {"spec.model.family", fmt::format("{} is not a family of the scene {}; {}", Quote(family),
                                            scene.name, Suggest(family, families))});
    }
    family = Closest(family, families).value_or(scene.family);
  }
  const auto is_of_family = [&](const Profile& profile) { return profile.family == family; };
  const auto fitting = std::ranges::find_if(scene.profiles, [&](const Profile& profile) {
    return is_of_family(profile) && max_seq_len <= profile.max_seq_len;
  });
  if (fitting != scene.profiles.end()) {
    return *fitting;
  }
  const Profile& largest =
      *std::find_if(scene.profiles.rbegin(), scene.profiles.rend(), is_of_family);
  errors.push_back({"spec.maxSeqLen",
                    fmt::format("{0} is more than the {1} of {2}, the largest tier of the scene "
                                "{3}; set it to {1}, or add a tier in a custom scene",
                                max_seq_len, largest.max_seq_len, largest.tier, scene.name)});
  return largest;
}

}  // namespace tandem::api
