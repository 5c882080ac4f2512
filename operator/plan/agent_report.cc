#include "operator/plan/agent_report.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/text.h"
#include "operator/plan/failure.h"

namespace tandem::plan {
namespace {

constexpr size_t kMaxLineBytes = 250;
constexpr size_t kMaxBytesOfLines = 1000;

int CountReadyRanks(const std::vector<api::RankStatus>& ranks) {
  std::set<int> groups_down;
  for (const api::RankStatus& rank : ranks) {
    if (rank.state != api::RankState::kReady) {
      groups_down.insert(rank.dp_rank);
    }
  }
  return static_cast<int>(std::ranges::count_if(
      ranks, [&](const api::RankStatus& rank) { return !groups_down.contains(rank.dp_rank); }));
}

std::vector<std::string> Tail(const std::vector<std::string>& lines) {
  std::vector<std::string> tail;
  size_t bytes = 0;
  for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
    std::string kept = Abbreviate(*line, kMaxLineBytes);
    bytes += kept.size();
    if (bytes > kMaxBytesOfLines) {
      break;
    }
    tail.insert(tail.begin(), std::move(kept));
  }
  return tail;
}

}  // namespace

AgentReport Summarize(api::AgentStatus status) {
  for (api::AgentFailure& failure : status.failures) {
    failure.message = Abbreviate(failure.message, kMaxFailureMessageBytes);
    failure.last_lines = Tail(failure.last_lines);
  }
  for (api::AdapterStatus& adapter : status.adapters) {
    adapter.message = Abbreviate(adapter.message, kMaxFailureMessageBytes);
  }
  return {.run = std::move(status.run),
          .state = status.state,
          .given_up = Abbreviate(status.given_up, kMaxFailureMessageBytes),
          .ready_ranks = CountReadyRanks(status.ranks),
          .failures = std::move(status.failures),
          .waiting_for = status.waiting_for.empty()
                             ? ""
                             : Abbreviate(status.waiting_for.front(), kMaxLineBytes),
          .has_stale_certificates = status.has_stale_certificates,
          .adapter_order = std::move(status.adapter_order),
          .adapters = std::move(status.adapters)};
}

}  // namespace tandem::plan
