#include "agent/status.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace tandem::agent {
namespace {

using nlohmann::json;

const char* StateOf(const EngineHealth& health) {
  if (!health.given_up.empty() || health.fatal) {
    return "Failed";
  }
  switch (health.standing) {
    case v1::STANDING_READY:
      return "Ready";
    case v1::STANDING_DEGRADED:
      return "Degraded";
    case v1::STANDING_RECOVERING:
      return "Recovering";
    default:
      return "Loading";
  }
}

std::string FormatMilliseconds(std::chrono::system_clock::time_point time) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(whole)),
                     std::chrono::floor<std::chrono::milliseconds>(time - whole).count());
}

json Describe(const RankHealth& rank) {
  return {
      {"rank", rank.rank},
      {"pod", rank.pod},
      {"dpRank", rank.dp_rank},
      {"tpRank", rank.tp_rank},
      {"pid", rank.pid},
      {"state", NameOf(rank.state)},
      {"epoch", ShownEpoch(rank.epoch)},
      {"restarts", rank.restarts},
      {"device", rank.device},
      {"deviceId", rank.device_id},
      {"weightBytes", rank.weight_bytes},
  };
}

json Describe(const FailureRecord& record) {
  json failure = {
      {"id", record.id},
      {"time", FormatMilliseconds(record.time)},
      {"reason", ReasonOf(record.fault.cause())},
      {"message", record.fault.message()},
      {"ranks", record.fault.ranks()},
      {"pod", record.pod},
      {"deviceId", record.device_id},
      {"stoppedRanks", record.stopped_ranks},
      {"lastLines", record.ending.last_lines()},
  };
  if (record.ending.has_exit_code()) {
    failure["exitCode"] = record.ending.exit_code();
  }
  if (record.ending.signal() != 0) {
    failure["signal"] = record.ending.signal();
  }
  if (record.recovery_time) {
    failure["recoverySeconds"] = ToSeconds(*record.recovery_time);
    failure["loadSeconds"] = ToSeconds(record.load_time);
  }
  return failure;
}

json Describe(const AdapterHealth& adapter) {
  constexpr std::array kStates = {"Loading", "Ready", "Failed"};
  return {{"name", adapter.name},
          {"state", kStates.at(static_cast<size_t>(adapter.state))},
          {"message", adapter.message},
          {"fingerprint", adapter.fingerprint}};
}

json Describe(const CommandRecord& command) {
  json ranks = json::array();
  for (const RankOutcome& outcome : command.ranks) {
    ranks.push_back({{"rank", outcome.rank}, {"ok", outcome.ok}, {"message", outcome.message}});
  }
  return {
      {"id", command.id}, {"done", command.done}, {"refusal", command.refusal}, {"ranks", ranks}};
}

}  // namespace

std::string FormatStatus(const AgentIdentity& agent, const v1::AgentConfig& config,
                         const EngineHealth& health, bool draining) {
  json status = {
      {"instance", agent.instance},
      {"run", agent.run},
      {"role", config.role() == v1::ROLE_PREFILL ? "prefill" : "decode"},
      {"revision", config.revision()},
      {"engine", v1::AgentConfig::descriptor()->FindFieldByNumber(config.engine_case())->name()},
      {"state", draining ? "Draining" : StateOf(health)},
      {"waitingFor", health.waiting_for},
      {"failureCount", health.failures.empty() ? 0 : health.failures.back().id},
      {"failures", json::array()},
      {"staleCertificates", health.has_stale_certificates},
      {"adapterOrder", health.adapter_order},
      {"adapters", json::array()},
      {"commands", json::array()},
  };
  for (const AdapterHealth& adapter : health.adapters) {
    status["adapters"].push_back(Describe(adapter));
  }
  for (const CommandRecord& command : health.commands) {
    status["commands"].push_back(Describe(command));
  }
  if (!health.given_up.empty()) {
    status["givenUp"] = health.given_up;
  }
  float slowest = 1;
  for (const RankHealth& rank : health.ranks) {
    status["ranks"].push_back(Describe(rank));
    slowest = std::min(slowest, rank.state == RankState::kReady ? 1 : rank.load_progress);
  }
  status["loadProgress"] = slowest;
  for (const FailureRecord& record : health.failures) {
    status["failures"].push_back(Describe(record));
  }
  return status.dump(-1, ' ', /*ensure_ascii=*/false, json::error_handler_t::replace);
}

}  // namespace tandem::agent
