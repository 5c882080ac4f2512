#include "agent/engines.h"

#include <fmt/core.h>

#include "agent/engine/mindie/mindie_engine.h"
#include "agent/engine/native/native_engine.h"
#include "agent/engine/vllm/vllm_engine.h"
#include "agent/executor/topology.h"

namespace tandem::agent {
namespace {

Status CheckPlace(const PodIdentity& pod, const Topology& topology) {
  if (pod.index >= topology.pods()) {
    return Error{Code::kInvalidArgument,
                 fmt::format("--pod-index is {}, but the instance's pods run from 0 to {}",
                             pod.index, topology.pods() - 1)};
  }
  if (pod.index > 0 && pod.leader.host.empty()) {
    return Error{Code::kInvalidArgument,
                 fmt::format("pod {} is a follower, so it needs --leader HOST:PORT", pod.index)};
  }
  return {};
}

}  // namespace

Result<std::unique_ptr<Engine>> MakeEngine(const EngineOptions& options) {
  TANDEM_RETURN_IF_ERROR(CheckPlace(options.pod, Topology::Of(options.config)));
  switch (options.config.engine_case()) {
    case v1::AgentConfig::kNative:
      return MakeNativeEngine(options);
    case v1::AgentConfig::kMindie:
      return MakeMindieEngine(options);
    case v1::AgentConfig::kVllm:
      return MakeVllmEngine(options);
    case v1::AgentConfig::ENGINE_NOT_SET:
      break;
  }
  Abort("a checked configuration names no engine");
}

}  // namespace tandem::agent
