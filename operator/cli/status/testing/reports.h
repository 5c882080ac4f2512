#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "operator/cli/status/failures.h"
#include "operator/cli/status/report.h"

namespace tandem::cli::testing {

// `cells` has a character for each rank, as the grid draws them, and a space between pods.
inline std::vector<api::RankStatus> Ranks(std::string_view cells) {
  constexpr std::string_view kStates = "?L.X-";
  std::vector<api::RankStatus> ranks;
  int pod = 0;
  for (const char cell : cells) {
    if (cell == ' ') {
      ++pod;
    } else {
      ranks.push_back({.rank = static_cast<int>(ranks.size()),
                       .pod = pod,
                       .state = static_cast<api::RankState>(kStates.find(cell))});
    }
  }
  return ranks;
}

// Its pods are NAME-0 on node0, and so on.
inline InstanceReport Instance(const std::string& name, api::AgentState state,
                               std::string_view cells) {
  const api::AgentStatus leader = {.run = "a", .state = state, .ranks = Ranks(cells)};
  InstanceReport instance = {
      .name = name, .role = name.substr(0, name.find('-')), .leader = leader};
  for (int pod = 0; pod <= leader.ranks.back().pod; ++pod) {
    instance.pods.push_back({.name = fmt::format("{}-{}", name, pod),
                             .node = fmt::format("node{}", pod),
                             .ready = true});
  }
  return instance;
}

// Seconds after 2025-01-01T00:00:00Z.
inline kube::WallTime Moment(int seconds) {
  return kube::WallTime(std::chrono::seconds(1'735'689'600 + seconds));
}

// Of rank 0 in the pod INSTANCE-0, as the leader's run "a" reports it.
inline FailureReport Failure(const std::string& instance, int id, int seconds,
                             const std::string& reason = "Exited") {
  return {.instance = instance,
          .pod = instance + "-0",
          .run = "a",
          .cause = {.id = id,
                    .time = FormatFailureTime(Moment(seconds)),
                    .reason = reason,
                    .message = "failure " + std::to_string(id),
                    .ranks = {0}}};
}

}  // namespace tandem::cli::testing
