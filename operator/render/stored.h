#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "operator/api/types.h"
#include "operator/render/render.h"

// A rendering is kept in an immutable ConfigMap, so that its pods can be made again by an operator
// that would render the same spec otherwise. Later releases must read it, so its format only grows.
namespace tandem::render {

inline constexpr const char* kStoredRenderingKey = "rendering.json";

struct StoredRendering {
  // The PDDeployment's, when this was stored.
  std::int64_t generation = 0;
  // How often its pods have been renewed since.
  int renewal = 0;
  // What it was rendered from. The spec is as SpecOfPods leaves it.
  nlohmann::json spec;
  Options options;
  Rendering rendering;
};

// A spec as its author wrote it, without the fields that no pod depends on.
nlohmann::json SpecOfPods(nlohmann::json spec);

// NAME-rendering-HASH, by that spec and its renewal alone.
std::string StoredName(const api::PDDeployment& deployment, const nlohmann::json& spec_of_pods,
                       int renewal = 0);

nlohmann::json StoredConfigMap(const api::PDDeployment& deployment, const StoredRendering& stored);

// Nothing if the document is damaged. What is not stored (counts, Services, policies, adapters,
// the owner) is taken from `current`.
std::optional<StoredRendering> ReadStored(const nlohmann::json& document, const Rendering& current);

// Gives prefill and decode new template hashes and changes nothing else, so that their pods are
// rolled and read their certificates anew.
void RenewPods(Rendering& rendering);

// The role's template hash as it was rendered, before any renewal.
std::string UnrenewedHash(const RoleRendering& role);

// Replaces all that the role's pods are made from.
void CopyPods(api::Role role, const Rendering& from, Rendering& to);

}  // namespace tandem::render
