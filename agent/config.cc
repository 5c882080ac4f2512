#include "agent/config.h"

#include <fmt/core.h>
#include <google/protobuf/util/json_util.h>

#include "agent/executor/topology.h"
#include "common/files.h"
#include "common/text.h"
#include "common/version.h"

namespace tandem::agent {
namespace {

// The most that a ConfigMap holds.
constexpr size_t kMaxConfigBytes = 1 << 20;
constexpr uint32_t kMaxRanks = 1024;
constexpr uint32_t kDefaultHangTimeoutSeconds = 60;
constexpr uint32_t kDefaultMaxRestarts = 5;
constexpr uint32_t kDefaultRestartWindowSeconds = 600;

Status Require(std::string_view field, bool present) {
  if (!present) {
    return Error{Code::kInvalidArgument, fmt::format("{} is missing", field)};
  }
  return {};
}

Status RequireRange(std::string_view field, uint32_t value, uint32_t lowest, uint32_t highest) {
  if (value < lowest || value > highest) {
    return Error{Code::kInvalidArgument,
                 fmt::format("{} is {}; it must be from {} to {}", field, value, lowest, highest)};
  }
  return {};
}

Status RequireDivides(std::string_view part_name, uint32_t part, std::string_view whole_name,
                      uint32_t whole) {
  if (whole % part != 0) {
    return Error{Code::kInvalidArgument, fmt::format("{} is {}; it must divide {}, which is {}",
                                                     part_name, part, whole_name, whole)};
  }
  return {};
}

Status CheckLayout(const v1::NativeConfig& native) {
  const Topology topology = Topology::Of(native);
  const uint32_t tp = topology.group_size;
  TANDEM_RETURN_IF_ERROR(RequireRange("native.tp", tp, 1, 16));
  TANDEM_RETURN_IF_ERROR(RequireRange("native.dp", topology.groups, 1, kMaxRanks / tp));
  TANDEM_RETURN_IF_ERROR(RequireRange("native.ranksPerPod", topology.ranks_per_pod, 1, 64));
  TANDEM_RETURN_IF_ERROR(RequireDivides("native.ep", std::max(1U, native.ep()), "tp", tp));
  return RequireDivides("native.ranksPerPod", topology.ranks_per_pod, "dp times tp",
                        topology.all().count);
}

Status CheckNative(const v1::NativeConfig& native, uint32_t max_seq_len) {
  TANDEM_RETURN_IF_ERROR(CheckLayout(native));
  if (native.kv_cache_tokens() > 0) {
    TANDEM_RETURN_IF_ERROR(
        RequireRange("native.kvCacheTokens", native.kv_cache_tokens(), max_seq_len, 1 << 28));
  }
  TANDEM_RETURN_IF_ERROR(RequireRange("native.maxBatchSize", native.max_batch_size(), 1, 256));
  TANDEM_RETURN_IF_ERROR(RequireRange("native.maxBatchTokens", native.max_batch_tokens(),
                                      native.max_batch_size(), 8192));
  TANDEM_RETURN_IF_ERROR(RequireRange("native.maxQueueSize", native.max_queue_size(), 0, 1024));
  TANDEM_RETURN_IF_ERROR(RequireRange("native.threads", native.threads(), 0, 512));
  return Require("native.workerCommand", native.worker_command_size() > 0);
}

Status CheckMindie(const v1::MindieConfig& mindie) {
  const uint32_t ranks = mindie.ranks_per_pod();
  TANDEM_RETURN_IF_ERROR(RequireRange("mindie.ranksPerPod", ranks, 1, 64));
  TANDEM_RETURN_IF_ERROR(RequireRange("mindie.pods", mindie.pods(), 1, kMaxRanks / ranks));
  TANDEM_RETURN_IF_ERROR(RequireRange("mindie.serversPerPod", mindie.servers_per_pod(), 1, ranks));
  TANDEM_RETURN_IF_ERROR(
      RequireDivides("mindie.serversPerPod", mindie.servers_per_pod(), "ranksPerPod", ranks));
  return Require("mindie.serverConfigFile", !mindie.server_config_file().empty());
}

Status CheckVllm(const v1::VllmConfig& vllm) {
  const uint32_t ranks = vllm.ranks_per_pod();
  TANDEM_RETURN_IF_ERROR(RequireRange("vllm.ranksPerPod", ranks, 1, 64));
  TANDEM_RETURN_IF_ERROR(
      RequireRange("the number of vllm.pods", vllm.pods_size(), 1, kMaxRanks / ranks));
  for (const v1::VllmConfig::Pod& pod : vllm.pods()) {
    TANDEM_RETURN_IF_ERROR(Require("a command in vllm.pods", pod.command_size() > 0));
  }
  TANDEM_RETURN_IF_ERROR(RequireRange("vllm.dp", vllm.dp(), 1, kMaxRanks));
  TANDEM_RETURN_IF_ERROR(
      RequireDivides("vllm.dp", vllm.dp(), "the number of ranks", vllm.pods_size() * ranks));
  TANDEM_RETURN_IF_ERROR(RequireRange("vllm.maxBatchSize", vllm.max_batch_size(), 1, 1 << 20));
  TANDEM_RETURN_IF_ERROR(RequireRange("vllm.port", vllm.port(), 1, 65535));
  return Require("vllm.kvTransferConfig", !vllm.kv_transfer_config().empty());
}

Status Check(const v1::AgentConfig& config) {
  TANDEM_RETURN_IF_ERROR(Require("deployment", !config.deployment().empty()));
  TANDEM_RETURN_IF_ERROR(
      Require("role", config.role() == v1::ROLE_PREFILL || config.role() == v1::ROLE_DECODE));
  TANDEM_RETURN_IF_ERROR(Require("revision", !config.revision().empty()));
  TANDEM_RETURN_IF_ERROR(Require("model.name", !config.model().name().empty()));
  TANDEM_RETURN_IF_ERROR(Require("model.path", !config.model().path().empty()));
  TANDEM_RETURN_IF_ERROR(RequireRange("maxSeqLen", config.max_seq_len(), 16, 1 << 20));
  TANDEM_RETURN_IF_ERROR(Require("startupTimeoutSeconds", config.startup_timeout_seconds() > 0));
  switch (config.engine_case()) {
    case v1::AgentConfig::kNative:
      return CheckNative(config.native(), config.max_seq_len());
    case v1::AgentConfig::kMindie:
      return CheckMindie(config.mindie());
    case v1::AgentConfig::kVllm:
      return CheckVllm(config.vllm());
    case v1::AgentConfig::ENGINE_NOT_SET:
      break;
  }
  return Require("native", false);
}

}  // namespace

Result<v1::AgentConfig> ParseConfig(std::string_view bytes) {
  TANDEM_ASSIGN_OR_RETURN(const std::string json, DecodeText(bytes));
  v1::AgentConfig config;
  if (const auto parsed = google::protobuf::util::JsonStringToMessage(json, &config);
      !parsed.ok()) {
    // The likeliest cause is a field that a later release has added.
    return Error{
        Code::kInvalidArgument,
        fmt::format(
            "tandem-agent {} cannot read this, perhaps because a newer release wrote it: {}",
            Version(), parsed.message().as_string())};
  }
  TANDEM_RETURN_IF_ERROR(Check(config));
  if (config.hang_timeout_seconds() == 0) {
    config.set_hang_timeout_seconds(kDefaultHangTimeoutSeconds);
  }
  if (!config.has_max_restarts()) {
    config.set_max_restarts(kDefaultMaxRestarts);
  }
  if (config.restart_window_seconds() == 0) {
    config.set_restart_window_seconds(kDefaultRestartWindowSeconds);
  }
  return config;
}

Result<v1::AgentConfig> LoadConfig(const std::string& path) {
  TANDEM_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxConfigBytes));
  auto config = ParseConfig(bytes);
  if (!config.ok()) {
    return config.error().Within(path);
  }
  return config;
}

}  // namespace tandem::agent
