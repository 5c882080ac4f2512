#include "operator/api/native_config.h"

#include <fmt/core.h>

#include <algorithm>

#include "operator/api/overlay.h"

namespace tandem::api {
namespace {

constexpr Range kKvCacheTokensRange = {0, 1 << 28};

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
      .kv_cache_tokens =
          fields.Integer("kvCacheTokens", kKvCacheTokensRange).value_or(defaults.kv_cache_tokens),
      .prefix_cache_tokens = fields.Integer("prefixCacheTokens", kKvCacheTokensRange)
                                 .value_or(defaults.prefix_cache_tokens),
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

void CheckKvPool(const NativeConfig& config, int max_seq_len, Fields& fields) {
  if (config.kv_cache_tokens == 0) {
    return;
  }
  if (config.kv_cache_tokens < max_seq_len) {
    fields.Fail("kvCacheTokens",
                fmt::format("{} is less than maxSeqLen, so the longest sequence would never fit; "
                            "raise it to {} or more",
                            config.kv_cache_tokens, max_seq_len));
  }
  if (config.deterministic) {
    fields.Fail("kvCacheTokens",
                "cannot go with deterministic, since rounding in a shared KV cache depends on the "
                "other sequences; set deterministic to false in both roles, or this to 0");
  }
}

void CheckImage(const Spec& spec, FieldErrors& errors) {
  const nlohmann::json& backend = ValueAt(spec.engine_data, "/backend"_json_pointer);
  if (backend.is_string() && spec.image.empty()) {
    errors.push_back(
        {"spec.image", fmt::format("is required, since Tandem's own image computes only on CPUs; "
                                   "name one built against llama.cpp's {} backend, as "
                                   "docs/devices.md describes",
                                   backend.get<std::string>())});
  }
}

void CheckRolesAgree(const NativeConfig& prefill, const NativeConfig& decode, FieldErrors& errors) {
  CheckEqual("maxBatchSize", prefill.max_batch_size, decode.max_batch_size, errors);
  CheckEqual("kvCacheTokens", prefill.kv_cache_tokens, decode.kv_cache_tokens, errors);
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

void CheckNativeData(Fields& data, const nlohmann::json& /*original*/) {
  data.Text("backend", 63);
}

void CheckNativeConfig(Fields& config) {
  ReadNativeConfig(config, {});
}

void ResolveNative(Resolution& resolution) {
  Spec& spec = resolution.spec;
  for (const Role role : kEngineRoles) {
    Fields& fields = resolution.Of(role).config;
    const NativeConfig config = ReadNativeConfig(fields, ReadSceneConfig(resolution, role));
    if (role == Role::kDecode && fields.Has("prefixCacheTokens")) {
      fields.Fail("prefixCacheTokens", "only prefill reads prompts; move it there");
    }
    CheckKvPool(config, spec.max_seq_len, fields);
    EngineRoleOf(spec, role).config = config;
  }
  CheckImage(spec, resolution.errors);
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
