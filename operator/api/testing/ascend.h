#pragma once

#include <gtest/gtest.h>

#include <string>

#include "common/yaml/yaml.h"
#include "operator/api/parse.h"

namespace tandem::api::testing {

inline nlohmann::json Yaml(const std::string& text) {
  return yaml::ParseYamlDocuments(text)->front();
}

// A small valid object for the scene a910b, with the YAML fields `spec` merged over it.
inline nlohmann::json AscendObject(const std::string& spec = "") {
  static const nlohmann::json kObject = Yaml(R"(
    apiVersion: serving.tandem.dev/v1alpha1
    kind: PDDeployment
    metadata: {name: chat}
    spec: {scene: a910b, image: mindie, model: {uri: "host:///weights", path: r1}})");
  nlohmann::json object = kObject;
  object["spec"].merge_patch(Yaml("{" + spec + "}"));
  return object;
}

inline PDDeployment AscendDeployment(const std::string& spec = "") {
  const Parsed parsed = ParsePDDeployment(AscendObject(spec));
  EXPECT_EQ(Describe(parsed.errors), "") << spec;
  return parsed.deployment.value();
}

}  // namespace tandem::api::testing
