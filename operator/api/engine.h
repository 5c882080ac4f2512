#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "operator/api/fields.h"
#include "operator/api/layout.h"
#include "operator/api/scene.h"
#include "operator/api/types.h"

// All that validation knows about engines. The rest of it is the same for each.
namespace tandem::api {

struct RoleInput {
  // The user's settings. Those that the engine does not ask for are refused afterwards.
  Fields config;
  // False if the layout has mistakes, which have been reported.
  bool has_layout = false;
};

// A spec that is complete but for its roles' `config`. It may have mistakes.
struct Resolution {
  const std::string& name;
  const Profile& profile;
  RoleInput& prefill;
  RoleInput& decode;
  Spec& spec;
  FieldErrors& errors;
  FieldErrors& notes;

  [[nodiscard]] RoleInput& Of(Role role) const { return role == Role::kPrefill ? prefill : decode; }
};

struct EngineRules {
  Engine engine;
  std::string_view name;
  // Whether the agent starts the ranks itself, so that a spec may name their program, give them
  // adapters, and command them.
  bool has_own_ranks;
  // Whether its own servers take certificates. They need RSA keys, and have channels of their own.
  bool reads_certificates;
  // Whether `tandem up` can run it.
  bool runs_locally;
  // Where its container finds the model's volume.
  std::string (*volume_folder)(const Model& model);
  // Checks a scene's block of the engine's name. `original` is that block as the oldest document of
  // the scene's lineage to have one gives it.
  void (*check_data)(Fields& data, const nlohmann::json& original);
  // Checks as much of a role's `config` as can be judged without a scene.
  void (*check_config)(Fields& config);
  // Gives a role's layout, and reports what the engine cannot do with it.
  Layout (*complete_layout)(const LayoutTask& task);
  // Fills in the roles' `config`, and reports what the engine cannot do.
  void (*resolve)(Resolution& resolution);
};

std::span<const EngineRules> AllEngines();

const EngineRules& RulesOf(Engine engine);

// The field `engine` of a scene or a spec.
std::optional<Engine> ReadEngine(Fields& fields);

}  // namespace tandem::api
