#include "operator/cli/status/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "operator/cli/status/failures.h"

namespace tandem::cli {
namespace {

bool WaitsToBeReplaced(const InstanceReport& instance) {
  return !instance.held.empty() || !instance.replace_at.empty();
}

}  // namespace

std::string_view StateOf(const InstanceReport& instance) {
  if (!instance.held.empty()) {
    return "Held";
  }
  if (instance.replacing) {
    return "Replacing";
  }
  if (instance.leader) {
    return api::StateName(instance.leader->state);
  }
  switch (instance.silence) {
    case Silence::kPending:
      return !instance.pods.empty() && instance.pods.front().restarts > 0 ? "Down" : "Pending";
    case Silence::kTerminating:
      return "Terminating";
    case Silence::kUnreachable:
      return "Unreachable";
    case Silence::kForbidden:
      break;
  }
  return "Unknown";
}

bool Serves(const InstanceReport& instance) {
  if (!instance.leader || instance.leader->state == api::AgentState::kLoading ||
      instance.leader->state == api::AgentState::kDraining) {
    return false;
  }
  return std::ranges::count(instance.leader->ranks, api::RankState::kReady,
                            &api::RankStatus::state) > 0;
}

void AddLeaderAnswer(DeploymentReport& deployment, InstanceReport& instance,
                     Result<api::AgentStatus> answer) {
  if (!answer.ok()) {
    instance.leader.reset();
    instance.leader_error = answer.error().message;
    if (answer.error().code == Code::kPermissionDenied) {
      instance.silence = Silence::kForbidden;
    }
    return;
  }
  for (const api::AgentFailure& cause : answer->failures) {
    MergeFailure(deployment.failures, FailureOf(instance, answer->run, cause));
  }
  instance.leader = *std::move(answer);
  instance.leader_error.clear();
}

bool CanBeResumed(const DeploymentReport& deployment) {
  return std::ranges::any_of(deployment.instances, WaitsToBeReplaced);
}

std::string DescribeResumption(const DeploymentReport& deployment) {
  std::vector<std::string_view> names;
  for (const InstanceReport& instance : deployment.instances) {
    if (WaitsToBeReplaced(instance)) {
      names.push_back(instance.name);
    }
  }
  if (names.empty()) {
    return "nothing is held, so nothing was done";
  }
  return fmt::format("replacing {}; the counts of replacements start again",
                     fmt::join(names, ", "));
}

std::string DescribeAdapter(const api::AdapterStatus& adapter) {
  if (adapter.state == api::AdapterState::kFailed) {
    return fmt::format("adapter {} has failed: {}", adapter.name, adapter.message);
  }
  return fmt::format("adapter {} is {}", adapter.name,
                     adapter.state == api::AdapterState::kReady ? "ready" : "loading");
}

std::string ResumeCommand(const DeploymentReport& deployment) {
  return fmt::format("tandem resume {} {}", deployment.name,
                     deployment.pid != 0 ? "--local" : "-n " + deployment.namespace_name);
}

}  // namespace tandem::cli
