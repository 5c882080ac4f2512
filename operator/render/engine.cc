#include "operator/render/engine.h"

#include "operator/render/mindie.h"
#include "operator/render/native.h"
#include "operator/render/vllm.h"

namespace tandem::render {

using nlohmann::json;

const EngineRenderer& RendererOf(api::Engine engine) {
  switch (engine) {
    case api::Engine::kNative:
      return NativeRenderer();
    case api::Engine::kMindie:
      return MindieRenderer();
    case api::Engine::kVllm:
      return VllmRenderer();
  }
  Abort("an engine has no renderer");
}

json EngineSettings(const api::Spec& spec) {
  json settings;
  for (const api::Role role : api::kEngineRoles) {
    json env = json::object();
    for (const api::EnvVar& variable : api::EngineRoleOf(spec, role).env) {
      env[variable.name] = variable.value;
    }
    settings[api::RoleName(role)] = {{"config", RendererOf(spec.engine).Config(spec, role)},
                                     {"env", env}};
  }
  return settings;
}

}  // namespace tandem::render
