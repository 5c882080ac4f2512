#include "agent/status.h"

#include <nlohmann/json.hpp>

#include "common/text.h"

namespace tandem::agent {
namespace {

const char* Name(AgentState state) {
  switch (state) {
    case AgentState::kLoading:
      return "Loading";
    case AgentState::kReady:
      return "Ready";
    case AgentState::kDraining:
      return "Draining";
    case AgentState::kFailed:
      break;
  }
  return "Failed";
}

AgentState RankState(const EngineHealth& health) {
  if (health.failure) {
    return AgentState::kFailed;
  }
  return health.loaded ? AgentState::kReady : AgentState::kLoading;
}

}  // namespace

std::string FormatStatus(const std::string& instance, const v1::AgentConfig& config,
                         AgentState state, const EngineHealth& health) {
  nlohmann::json status = {
      {"instance", ToValidUtf8(instance)},
      {"role", config.role() == v1::ROLE_PREFILL ? "prefill" : "decode"},
      {"revision", config.revision()},
      {"state", Name(state)},
      {"loadProgress", health.load_progress},
  };
  for (size_t rank = 0; rank < health.pids.size(); ++rank) {
    status["ranks"].push_back(
        {{"rank", rank}, {"pid", health.pids[rank]}, {"state", Name(RankState(health))}});
  }
  return status.dump();
}

}  // namespace tandem::agent
