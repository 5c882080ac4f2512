#include "operator/api/scene.h"

#include <initializer_list>

#include "common/yaml/yaml.h"
#include "operator/api/engine.h"
#include "operator/api/fields.h"
#include "operator/api/native_config.h"

namespace tandem::api {
namespace {

void RequireAll(Fields& fields, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    fields.Require(key, "a scene gives every default");
  }
}

NativeConfig ReadRoleDefaults(Fields role) {
  Fields config = role.Object("config");
  RequireAll(config, {"maxBatchSize", "maxBatchTokens", "maxQueueSize", "threads", "deterministic",
                      "weightType"});
  role.RefuseUnknown();
  return ReadNativeConfig(config, {});
}

Scenes ParseBuiltInScenes() {
  const std::initializer_list<std::string_view> texts = {
#include "built_in_scenes.inc"
  };
  Scenes scenes;
  for (const std::string_view text : texts) {
    scenes.push_back(ParseScene(text).value());
  }
  return scenes;
}

}  // namespace

Result<Scene> ParseScene(std::string_view text) {
  TANDEM_ASSIGN_OR_RETURN(const auto documents, yaml::ParseYamlDocuments(text));
  if (documents.size() != 1) {
    return Error{Code::kInvalidArgument, "a scene must be one YAML document"};
  }
  FieldErrors errors;
  Fields fields(documents.front(), "", errors);
  RequireAll(fields, {"name", "engine", "maxSeqLen"});
  Scene scene = {
      .name = fields.Text("name", 63).value_or(""),
      .engine = ReadEngine(fields).value_or(Engine::kNative),
      .max_seq_len = fields.Integer("maxSeqLen", kMaxSeqLenRange).value_or(0),
      .prefill = ReadRoleDefaults(fields.Object("prefill")),
      .decode = ReadRoleDefaults(fields.Object("decode")),
  };
  fields.RefuseUnknown();
  if (!errors.empty()) {
    return Error{Code::kInvalidArgument, Describe(errors)};
  }
  return scene;
}

const Scenes& BuiltInScenes() {
  static const Scenes kScenes = ParseBuiltInScenes();
  return kScenes;
}

}  // namespace tandem::api
