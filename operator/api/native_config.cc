#include "operator/api/native_config.h"

#include <fmt/core.h>

#include <algorithm>

namespace tandem::api {
namespace {

template <typename T>
void CheckEqual(std::string_view key, const T& prefill, const T& decode, FieldErrors& errors) {
  const std::string prefill_field = fmt::format("spec.prefill.config.{}", key);
  const std::string decode_field = fmt::format("spec.decode.config.{}", key);
  const bool already_refused = std::ranges::any_of(errors, [&](const FieldError& error) {
    return error.field == prefill_field || error.field == decode_field;
  });
  if (prefill != decode && !already_refused) {
    errors.push_back({decode_field, fmt::format("is {} but {} is {}; give both roles the same "
                                                "value, or decode cannot use prefill's KV cache",
                                                decode, prefill_field, prefill)});
  }
}

NativeConfig ReadNativeConfig(Fields& fields, const NativeConfig& defaults) {
  NativeConfig config = {
      .max_batch_size = fields.Integer("maxBatchSize", {1, 256}).value_or(defaults.max_batch_size),
      .max_batch_tokens =
          fields.Integer("maxBatchTokens", {1, 8192}).value_or(defaults.max_batch_tokens),
      .max_queue_size = fields.Integer("maxQueueSize", {0, 1024}).value_or(defaults.max_queue_size),
      .threads = fields.Integer("threads", {0, 512}).value_or(defaults.threads),
      .deterministic = fields.Boolean("deterministic").value_or(defaults.deterministic),
      .weight_type = fields.Choice("weightType", {"auto", "f32", "f16", "bf16", "q8_0"})
                         .value_or(defaults.weight_type),
  };
  // It is 0 only when there is no scene to supply it.
  if (config.max_batch_tokens != 0 && config.max_batch_tokens < config.max_batch_size) {
    fields.Fail("maxBatchTokens",
                fmt::format("{0} is less than maxBatchSize, and each sequence needs a token in "
                            "every step; raise it to {1} or lower maxBatchSize to {0}",
                            config.max_batch_tokens, config.max_batch_size));
  }
  return config;
}

void CheckRolesAgree(const NativeConfig& prefill, const NativeConfig& decode, FieldErrors& errors) {
  CheckEqual("maxBatchSize", prefill.max_batch_size, decode.max_batch_size, errors);
  CheckEqual("deterministic", prefill.deterministic, decode.deterministic, errors);
  CheckEqual("weightType", prefill.weight_type, decode.weight_type, errors);
}

NativeConfig ReadSceneConfig(const Resolution& resolution, Role role) {
  Fields fields(resolution.profile.Of(role).config, fmt::format("{}.config", RoleName(role)),
                resolution.errors);
  for (const std::string_view key : {"maxBatchSize", "maxBatchTokens", "maxQueueSize", "threads",
                                     "deterministic", "weightType"}) {
    fields.Require(key, "a scene gives every default");
  }
  NativeConfig config = ReadNativeConfig(fields, {});
  fields.RefuseUnknown();
  return config;
}

}  // namespace

void CheckNativeConfig(Fields& config) {
  ReadNativeConfig(config, {});
}

void ResolveNative(Resolution& resolution) {
  Spec& spec = resolution.spec;
  for (const Role role : kEngineRoles) {
    EngineRoleOf(spec, role).config =
        ReadNativeConfig(resolution.Of(role).config, ReadSceneConfig(resolution, role));
  }
  CheckRolesAgree(std::get<NativeConfig>(spec.prefill.config),
                  std::get<NativeConfig>(spec.decode.config), resolution.errors);
  if (!spec.model.expert_map_file.empty()) {
    resolution.errors.push_back(
        {"spec.model.expertMapFile", "the native engine does not move experts; remove it"});
  }
  if (!spec.host_log_path.empty()) {
    resolution.errors.push_back(
        {"spec.hostLogPath", "the native engine logs only to standard error; remove it"});
  }
}

}  // namespace tandem::api
