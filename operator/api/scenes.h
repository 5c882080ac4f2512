#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "operator/api/field_error.h"
#include "operator/api/scene.h"

namespace tandem::api {

// The scenes that a program knows.
class Scenes {
 public:
  // Adds a scene, unless it has mistakes. What it extends must have been added before it.
  FieldErrors Add(const nlohmann::json& document);

  // Adds a document that is no scene, but that scenes may extend.
  FieldErrors AddBase(const nlohmann::json& document);

  // By name or alias, in any case. Null if there is none. Valid until the next Add.
  [[nodiscard]] const Scene* Find(std::string_view name) const;

  [[nodiscard]] std::vector<std::string_view> Names() const;

  // Whether the document extends nothing, or something that has been added.
  [[nodiscard]] bool HasParentOf(const nlohmann::json& document) const;

 private:
  std::vector<nlohmann::json> AncestryOf(const nlohmann::json& document, FieldErrors& errors) const;

  std::vector<Scene> scenes_;
  // Scenes and bases by name, each after those that it extends.
  std::map<std::string, std::vector<nlohmann::json>, std::less<>> documents_;
};

// The files of config-templates/, which the build puts into the program.
const Scenes& BuiltInScenes();

}  // namespace tandem::api
