#include "operator/plan/sightings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "common/exit_code.h"

namespace tandem::plan {
namespace {

// Keeps the milliseconds within an integer.
constexpr double kLongestRecoverySeconds = 1e9;

// An agent that chose to exit has said why, and the conditions quote that. One that went with its
// node was listed when the node was lost.
bool WasKilled(const AgentExit& exit) {
  return exit.out_of_memory || (exit.code > kExitBadDevices && !exit.unwitnessed);
}

Failure OfWholePod(const ObservedPod& pod, const Observed& observed) {
  Failure failure = {.instance = pod.InstanceName(), .pod = pod.meta.key.name, .node = pod.node};
  if (!pod.IsRouter()) {
    failure.rank = pod.Member() * observed.RanksOf(pod);
  }
  return failure;
}

Failure Loss(const LostPod& lost, const Observed& observed) {
  Failure failure = OfWholePod(lost.pod, observed);
  failure.pod_id = lost.pod.meta.uid;
  failure.time = std::chrono::floor<std::chrono::seconds>(lost.time);
  failure.reason = lost.failure ? "PodFailed" : "PodDeleted";
  failure.message = api::CleanLine(lost.failure.value_or("the pod was deleted or evicted"),
                                   kMaxFailureMessageBytes);
  return failure;
}

Failure NodeLoss(const ObservedPod& pod, const Observed& observed) {
  Failure failure = OfWholePod(pod, observed);
  failure.time = pod.node_lost_since.value();
  // As for its deletion, which is the same failure.
  failure.pod_id = pod.meta.uid;
  failure.reason = "NodeLost";
  failure.message = "the node no longer reports to the API server";
  return failure;
}

std::string NodeOf(const std::string& pod_name, const Observed& observed) {
  const auto pod = std::ranges::find_if(
      observed.pods, [&](const ObservedPod& other) { return other.meta.key.name == pod_name; });
  return pod == observed.pods.end() ? "" : pod->node;
}

}  // namespace

std::vector<Failure> ReportedFailures(const ObservedPod& leader, const Observed& observed) {
  std::vector<Failure> failures;
  for (const api::AgentFailure& reported : leader.report->failures) {
    const std::string pod = leader.NameOfMember(reported.pod);
    Failure failure{.leader_id = fmt::format("{}/{}", leader.report->run, reported.id),
                    .time = kube::ParseTime(reported.time).value_or(leader.created),
                    .instance = leader.InstanceName(),
                    .pod = pod,
                    .node = NodeOf(pod, observed),
                    .rank = reported.ranks.empty() ? 0 : reported.ranks.front(),
                    .reason = reported.reason,
                    .message = reported.message,
                    .exit_code = reported.exit_code,
                    .last_lines = reported.last_lines};
    if (reported.recovery_seconds) {
      failure.recovery_milliseconds =
          std::llround(std::min(*reported.recovery_seconds, kLongestRecoverySeconds) * 1000);
    }
    failures.push_back(std::move(failure));
  }
  return failures;
}

Failure AgentDeath(const ObservedPod& pod, const Observed& observed) {
  const AgentExit& exit = pod.agent_exit.value();
  Failure failure = OfWholePod(pod, observed);
  failure.pod_id = fmt::format("{}/{}", pod.meta.uid, kube::FormatTime(exit.time));
  failure.time = exit.time;
  if (exit.out_of_memory) {
    failure.reason = "OOMKilled";
    failure.message = "the container ran out of memory";
  } else if (pod.IsRouter()) {
    failure.reason = "RouterDied";
    failure.message = "the router died, and its streams with it";
  } else {
    failure.reason = "AgentDied";
    failure.message = "the agent died, and its pod's ranks with it";
  }
  failure.exit_code = exit.code;
  return failure;
}

std::vector<Failure> SightFailures(const Observed& observed) {
  std::vector<Failure> failures;
  for (const ObservedPod& pod : observed.pods) {
    // How the agent of a pod that is going ends is no news.
    if (pod.live() && pod.agent_exit && WasKilled(*pod.agent_exit)) {
      failures.push_back(AgentDeath(pod, observed));
    }
    if (pod.started && pod.node_lost_since) {
      failures.push_back(NodeLoss(pod, observed));
    }
    if (pod.report) {
      std::ranges::move(ReportedFailures(pod, observed), std::back_inserter(failures));
    }
  }
  for (const LostPod& lost : observed.lost_pods) {
    failures.push_back(Loss(lost, observed));
  }
  return failures;
}

}  // namespace tandem::plan
