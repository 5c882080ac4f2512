#pragma once

#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <vector>

#include "operator/api/field_error.h"

// How a scene's document joins those that it extends. An ancestry lists them all, oldest first.
namespace tandem::api {

// What an ancestry says for one engine.
struct Lineage {
  // All of it, each document laid over the one before.
  nlohmann::json merged = nlohmann::json::object();
  // Oldest first, less what a later one has removed.
  std::vector<nlohmann::json> documents;
};

// Checks the form of a document's `engine` and `engines`, which the functions below rely on.
void CheckEngines(const nlohmann::json& document, FieldErrors& errors);

// The default engine first, then the others on offer. Empty if no document names a default.
std::vector<std::string> EnginesOf(std::span<const nlohmann::json> ancestry);

// Each document gives its entry in `engines`, and then its hardware. The rest of it counts only if
// `engine` is its default one.
Lineage LineageFor(std::span<const nlohmann::json> ancestry, const std::string& engine);

}  // namespace tandem::api
