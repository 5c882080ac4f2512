#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "common/files.h"
#include "common/yaml/yaml.h"

// The files of crds/, for the tests that compare them with the code.
namespace tandem::api::testing {

struct CrdField {
  // In an object. A list has only its first entry.
  nlohmann::json::json_pointer pointer;
  // As errors name it.
  std::string path;
  nlohmann::json schema;

  [[nodiscard]] bool IsLeaf() const {
    return !schema.contains("properties") && !schema.contains("items");
  }
};

inline nlohmann::json Crd(std::string_view plural) {
  const std::string file = TANDEM_CRD_FOLDER "/" + std::string(plural) + ".yaml";
  return yaml::ParseYamlDocuments(*ReadFile(file, yaml::kMaxInputBytes))->front();
}

inline void CollectFields(const CrdField& field, std::vector<CrdField>& fields) {
  fields.push_back(field);
  const nlohmann::json properties = field.schema.value("properties", nlohmann::json::object());
  for (const auto& child : properties.items()) {
    CollectFields({field.pointer / child.key(), field.path + "." + child.key(), child.value()},
                  fields);
  }
  if (field.schema.contains("items")) {
    CollectFields({field.pointer / 0, field.path + "[0]", field.schema.at("items")}, fields);
  }
}

// `top` is "spec" or "status", and comes first.
inline std::vector<CrdField> CrdFields(std::string_view plural, const std::string& top) {
  const nlohmann::json root =
      Crd(plural).at("/spec/versions/0/schema/openAPIV3Schema"_json_pointer);
  std::vector<CrdField> fields;
  CollectFields({nlohmann::json::json_pointer("/" + top), top, root.at("properties").at(top)},
                fields);
  return fields;
}

}  // namespace tandem::api::testing
