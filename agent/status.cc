#include "agent/status.h"

#include <algorithm>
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

AgentState RankState(uint32_t rank, const EngineHealth& health) {
  if (health.failure && std::ranges::count(health.failure->ranks, rank) > 0) {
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
      {"waitingFor", nlohmann::json::array()},
  };
  for (const std::string& awaited : health.waiting_for) {
    status["waitingFor"].push_back(ToValidUtf8(awaited));
  }
  for (const RankHealth& rank : health.ranks) {
    status["ranks"].push_back({
        {"rank", rank.rank},
        {"pod", rank.pod},
        {"dpRank", rank.dp_rank},
        {"tpRank", rank.tp_rank},
        {"pid", rank.pid},
        {"state", Name(RankState(rank.rank, health))},
        {"device", rank.device},
        {"weightBytes", rank.weight_bytes},
    });
  }
  return status.dump();
}

}  // namespace tandem::agent
