#include "operator/api/vllm_config.h"

#include <fmt/core.h>

#include <algorithm>

#include "operator/api/names.h"
#include "operator/api/overlay.h"
#include "operator/api/vllm_flags.h"

namespace tandem::api::vllm {
namespace {

using nlohmann::json;

// Each rank listens on a port of its own, counted from kv_port.
constexpr Range kKvPortRange = {1024, 65535 - kDegreeRange.max};
// The agent's config has each pod's command, and both roles' must fit in one ConfigMap of 1 MiB.
constexpr std::size_t kMaxCommandBytes = std::size_t{128} * 1024;

void CheckVariables(Fields& data, std::string_view key) {
  for (const std::string& name : data.Texts(key, 253)) {
    if (!IsVariableName(name)) {
      data.Fail(key, Quote(name) + " is not a variable's name; use letters, digits and '_'");
    }
  }
}

void CheckKvTransfer(Fields transfer) {
  transfer.Require("kv_connector", "name one, or extend a scene that does");
  transfer.Text("kv_connector", 253);
  transfer.Integer("kv_port", kKvPortRange);
  transfer.Object("kv_connector_extra_config");
  for (const std::string_view key : {"kv_role", "engine_id"}) {
    if (transfer.Has(key)) {
      transfer.Fail(key, "is set by Tandem; remove it");
    }
  }
}

void CheckSpec(const Spec& spec, FieldErrors& errors) {
  if (spec.image.empty()) {
    errors.push_back({"spec.image", "is required; name an image that has vllm on its PATH"});
  }
  if (!spec.model.location.empty() && spec.model.source == ModelSource::kHub) {
    errors.push_back({"spec.model.uri",
                      "Tandem does not download weights for vLLM; put them on a volume, and write "
                      "host:///FOLDER or pvc://CLAIM"});
  }
  if (!spec.model.expert_map_file.empty()) {
    errors.push_back({"spec.model.expertMapFile",
                      "is for MindIE; remove it, and give vLLM's own setting in a role's config"});
  }
  if (!spec.host_log_path.empty()) {
    errors.push_back({"spec.hostLogPath", "vLLM logs to the container's output; remove it"});
  }
  for (const Role role : kEngineRoles) {
    if (std::ranges::count(EngineRoleOf(spec, role).env, "VLLM_API_KEY", &EnvVar::name) > 0) {
      errors.push_back({fmt::format("spec.{}.env", RoleName(role)),
                        "VLLM_API_KEY would keep the agent from reaching the server; remove it"});
    }
  }
}

void CheckBatch(const json& flags, Fields& config) {
  const json& tokens = ValueAt(flags, "/max-num-batched-tokens"_json_pointer);
  const json& sequences = ValueAt(flags, json::json_pointer() / kMaxBatchSizeFlag);
  if (tokens.is_number() && sequences.is_number() && tokens < sequences) {
    config.Fail("max-num-batched-tokens",
                fmt::format("{0} is less than {2}, and each sequence needs a token in every step; "
                            "raise it to {1} or lower {2} to {0}",
                            tokens.dump(), sequences.dump(), kMaxBatchSizeFlag));
  }
}

json ResolveFlags(Role role, const Resolution& resolution) {
  Fields of_scene(resolution.profile.Of(role).config, fmt::format("{}.config", RoleName(role)),
                  resolution.errors);
  of_scene.Require(kMaxBatchSizeFlag, "a scene gives its default");
  json flags = json::object();
  MergeFlags(of_scene, flags);
  MergeFlags(resolution.Of(role).config, flags);
  CheckBatch(flags, resolution.Of(role).config);
  const std::size_t bytes = flags.dump().size();
  const int pods = EngineRoleOf(resolution.spec, role).layout.pods;
  if (bytes * pods > kMaxCommandBytes) {
    resolution.errors.push_back(
        {fmt::format("spec.{}.config", RoleName(role)),
         fmt::format("{} bytes of flags x {} pods is more than {}; move long values to files on "
                     "the model's volume",
                     bytes, pods, kMaxCommandBytes)});
  }
  return flags;
}

void CheckRolesAgree(const json& prefill, const json& decode, FieldErrors& errors) {
  for (const char* flag : {"dtype", "kv-cache-dtype"}) {
    const json of_prefill = prefill.value(flag, json("auto"));
    const json of_decode = decode.value(flag, json("auto"));
    if (of_prefill != of_decode) {
      errors.push_back({fmt::format("spec.decode.config[{}]", Quote(flag)),
                        fmt::format("is {} but prefill's is {}; give both roles the same value, or "
                                    "decode cannot use prefill's KV cache",
                                    Show(of_decode), Show(of_prefill))});
    }
  }
}

// A connector moves KV between ranks by whole shares of the heads.
void CheckConnectorSuitsLayouts(const Spec& spec, FieldErrors& errors) {
  const int prefill = spec.prefill.layout.parallelism.tp;
  const int decode = spec.decode.layout.parallelism.tp;
  const std::string connector = spec.engine_data.at("kvTransfer").at("kv_connector");
  const std::string field = "spec.decode.parallelism.tp";
  if (ConnectorNeedsLayouts(spec) && prefill < decode) {
    errors.push_back({field, fmt::format("{0} needs prefill's tp >= decode's, but {1} < {2}; lower "
                                         "it to {1} and raise dp, or raise prefill's tp to {2}",
                                         connector, prefill, decode)});
  } else if (std::max(prefill, decode) % std::min(prefill, decode) != 0) {
    errors.push_back({field, fmt::format("{0} needs one role's tp to divide the other's, but "
                                         "prefill has {1} and decode {2}; use tp {1} or tp 1",
                                         connector, prefill, decode)});
  }
}

}  // namespace

void CheckData(Fields& data, const json& /*original*/) {
  CheckKvTransfer(data.Object("kvTransfer"));
  data.Boolean("kvNeedsLayouts");
  CheckVariables(data, "podAddressVariables");
  CheckVariables(data, "podInterfaceVariables");
  for (const std::string& script : data.Texts("environmentScripts", 1024)) {
    if (!script.starts_with('/')) {
      data.Fail("environmentScripts", Quote(script) + " is not an absolute path");
    }
  }
}

void Resolve(Resolution& resolution) {
  Spec& spec = resolution.spec;
  CheckSpec(spec, resolution.errors);
  const json prefill = ResolveFlags(Role::kPrefill, resolution);
  const json decode = ResolveFlags(Role::kDecode, resolution);
  CheckRolesAgree(prefill, decode, resolution.errors);
  if (resolution.prefill.has_layout && resolution.decode.has_layout) {
    CheckConnectorSuitsLayouts(spec, resolution.errors);
  }
  spec.prefill.config = VllmConfig{.flags = prefill};
  spec.decode.config = VllmConfig{.flags = decode};
}

bool ConnectorNeedsLayouts(const Spec& spec) {
  return ValueAt(spec.engine_data, "/kvNeedsLayouts"_json_pointer) == true;
}

}  // namespace tandem::api::vllm
