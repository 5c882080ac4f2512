#include "operator/plan/blame.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/exit_code.h"
#include "operator/plan/sightings.h"

namespace tandem::plan {
namespace {

bool LacksAgent(const ObservedPod* pod) {
  return pod == nullptr || !pod->live() || !pod->agent_started;
}

// Whether the pod explains why the other agents of its instance gave up.
bool HoldsOthersUp(const ObservedPod* pod) {
  return LacksAgent(pod) || (pod->problem && !pod->problem->may_be_anothers);
}

std::string Activity(const ObservedPod* pod) {
  if (pod == nullptr) {
    return "does not exist yet";
  }
  if (!pod->live()) {
    return "is being replaced";
  }
  if (!pod->scheduled) {
    return "has no node yet";
  }
  return pod->init_step.empty() ? "is starting" : "is running " + pod->init_step;
}

bool HasBadModel(const ObservedPod* pod) {
  return pod != nullptr && pod->problem && pod->problem->reason == Reason::kModelUnavailable;
}

// The kubelet counts restarts over a pod's whole life, so the last one must have come soon too.
bool IsInCrashLoop(const ObservedPod* pod, const render::RecoveryBudget& budget) {
  if (LacksAgent(pod) || pod->agent_running || !pod->agent_exit) {
    return false;
  }
  const AgentExit& exit = *pod->agent_exit;
  return exit.code != kExitOk && pod->agent_restarts >= budget.max_restarts &&
         exit.time - exit.started < budget.window;
}

// New pods would mend neither a bad model nor the wait for a pod that cannot start.
const ObservedPod* CrashLoopingPod(const Instance& instance, const render::RecoveryBudget& budget) {
  if (std::ranges::any_of(instance.pods, HasBadModel)) {
    return nullptr;
  }
  const bool held_up = std::ranges::any_of(instance.pods, HoldsOthersUp);
  const auto may_have_waited = [&](const ObservedPod* pod) {
    return held_up || std::ranges::any_of(instance.pods, [&](const ObservedPod* other) {
             return other->agent_start > pod->agent_start;
           });
  };
  const auto found = std::ranges::find_if(instance.pods, [&](const ObservedPod* pod) {
    return IsInCrashLoop(pod, budget) && pod->problem &&
           !(pod->problem->may_be_anothers && may_have_waited(pod));
  });
  return found == instance.pods.end() ? nullptr : *found;
}

}  // namespace

std::optional<Problem> FirstPodProblem(const Census& census) {
  std::optional<Problem> first;
  for (const api::Role role : api::kRoles) {
    for (const Instance* tended : census.Tended(role)) {
      const Instance& instance = *tended;
      const bool held_up = std::ranges::any_of(instance.pods, HoldsOthersUp);
      for (const ObservedPod* pod : instance.pods) {
        if (pod == nullptr || pod->meta.deleting || !pod->problem) {
          continue;
        }
        const Problem& problem = *pod->problem;
        const bool is_echo = held_up && problem.may_be_anothers;
        // A pod shows its last exit for ever, but this time the leader knows of another cause.
        const bool is_stale = problem.may_be_over && instance.Trouble() != nullptr;
        if (!is_echo && !is_stale && (!first || problem.reason < first->reason)) {
          first = {problem.reason, "pod " + pod->meta.key.name + ": " + problem.message};
        }
      }
    }
  }
  return first;
}

std::optional<std::string> DescribeStart(const RoleCensus& role,
                                         const render::RoleRendering& rendered) {
  for (const Instance& instance : role.wanted) {
    const PodList& pods = instance.pods;
    if (rendered.role == api::Role::kRouter || instance.ReadyBy() ||
        std::ranges::all_of(pods, LacksAgent)) {
      continue;
    }
    if (const auto awaited = std::ranges::find_if(pods, LacksAgent); awaited != pods.end()) {
      const int member = static_cast<int>(awaited - pods.begin());
      return fmt::format(
          "an instance waits for pod {}, which {}",
          render::PodName(rendered, instance.life.index, member, instance.life.number),
          Activity(*awaited));
    }
    const std::string name = pods.front()->InstanceName();
    const AgentReport* report = instance.Report();
    if (report != nullptr && !report->waiting_for.empty()) {
      return fmt::format("instance {} waits for {}", name, report->waiting_for);
    }
    if (report == nullptr || report->state == api::AgentState::kLoading ||
        report->state == api::AgentState::kUnknown) {
      return fmt::format("instance {} is loading the model", name);
    }
  }
  return std::nullopt;
}

std::optional<std::string> DescribeLatePod(const Census& census) {
  for (const api::Role role : api::kRoles) {
    for (const Instance& instance : census.Of(role).wanted) {
      for (const ObservedPod* pod : instance.pods) {
        if (pod != nullptr && !pod->ready_since && LacksAgent(pod)) {
          return fmt::format("pod {} {}", pod->meta.key.name, Activity(pod));
        }
      }
    }
  }
  return std::nullopt;
}

std::optional<Failure> OpenFailure(const Instance& instance, const Observed& observed) {
  const std::vector<Failure> failures = ReportedFailures(*instance.ReportingLeader(), observed);
  const auto open = std::find_if(failures.rbegin(), failures.rend(), [](const Failure& failure) {
    return !failure.recovery_milliseconds;
  });
  return open == failures.rend() ? std::nullopt : std::optional(*open);
}

std::optional<std::string> WhyBeyondRepair(const Instance& instance, const Observed& observed,
                                           const render::RecoveryBudget& budget) {
  // An agent that is about to exit, as over a bad model, is Failed too but has not given up.
  const AgentReport* report = instance.Report();
  if (report != nullptr && report->state == api::AgentState::kFailed && !report->given_up.empty()) {
    const std::optional<Failure> failure = OpenFailure(instance, observed);
    return (failure ? Describe(*failure) + "; " : "") + "its agent gave up: " + report->given_up;
  }
  if (const ObservedPod* pod = CrashLoopingPod(instance, budget)) {
    return fmt::format("{}; its agent keeps ending: {}", Describe(AgentDeath(*pod, observed)),
                       api::CleanLine(pod->problem->message, kMaxFailureMessageBytes));
  }
  return std::nullopt;
}

}  // namespace tandem::plan
