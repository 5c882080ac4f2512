#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "operator/api/field_error.h"
#include "operator/api/fields.h"
#include "operator/api/layout_request.h"
#include "operator/api/lineage.h"
#include "operator/api/types.h"

namespace tandem::api {

inline constexpr Range kMaxSeqLenRange = {16, 1'048'576};
inline constexpr Range kStartupTimeoutRange = {1, 86400};

// Every scene has this family, whether or not it says anything of it.
inline constexpr std::string_view kGenericFamily = "generic";

struct RoleDefaults {
  LayoutRequest layout;
  // The pod counts that the settings are meant for. Empty for any.
  std::vector<int> usual_pods;
  std::map<std::string, std::string> env;
  nlohmann::json config = nlohmann::json::object();
  // Laid over `config` if the model has an expert map. Empty if the role cannot use one.
  nlohmann::json expert_map_config = nlohmann::json::object();
};

// What one family of models gets up to some length: the scene's, its own and its tier's settings.
struct Profile {
  std::string family;
  // Empty for a family without tiers, which takes any length.
  std::string tier;
  int max_seq_len = kMaxSeqLenRange.max;
  RoleDefaults prefill;
  RoleDefaults decode;

  [[nodiscard]] const RoleDefaults& Of(Role role) const {
    return role == Role::kPrefill ? prefill : decode;
  }
};

// A kind of hardware, as data, with the settings of one engine. docs/scenes.md describes the file.
struct Scene {
  std::string name;
  std::vector<std::string> aliases;
  Engine engine = Engine::kNative;
  // These three are defaults.
  std::string family;
  int max_seq_len = 0;
  std::optional<int> startup_timeout_seconds;
  Devices devices;
  nlohmann::json pod_template = nlohmann::json::object();
  // The block that has the engine's name.
  nlohmann::json engine_data = nlohmann::json::object();
  // Those of one family are together, shortest first.
  std::vector<Profile> profiles;
  // The same hardware under each other engine that it offers. Only the default engine's has any.
  std::vector<Scene> other_engines;
};

Scene ReadScene(const Lineage& lineage, FieldErrors& errors);

// The smallest tier of the family that holds `max_seq_len`. An empty `family` is the default one.
// After a mistake, returns the nearest profile, so that the rest of a spec can be checked.
const Profile& ChooseProfile(const Scene& scene, std::string_view family, int max_seq_len,
                             FieldErrors& errors);

}  // namespace tandem::api
