#include "operator/plan/blame.h"

#include <fmt/core.h>

#include <algorithm>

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

}  // namespace

std::optional<Problem> FirstPodProblem(const Census& census) {
  std::optional<Problem> first;
  for (const api::Role role : api::kRoles) {
    for (const Instance& instance : census.Of(role).wanted) {
      const bool held_up = std::ranges::any_of(instance.pods, HoldsOthersUp);
      for (const ObservedPod* pod : instance.pods) {
        if (pod == nullptr || pod->meta.deleting || !pod->problem) {
          continue;
        }
        const Problem& problem = *pod->problem;
        const bool is_echo = held_up && problem.may_be_anothers;
        if (!is_echo && (!first || problem.reason < first->reason)) {
          first = {problem.reason, "pod " + pod->meta.key.name + ": " + problem.message};
        }
      }
    }
  }
  return first;
}

std::optional<std::string> DescribeAwaitedPod(const RoleCensus& role,
                                              const render::RoleRendering& rendered) {
  for (int index = 0; index < std::ssize(role.wanted); ++index) {
    const PodList& pods = role.wanted[index].pods;
    const auto awaited = std::ranges::find_if(pods, LacksAgent);
    if (awaited != pods.end() && !std::ranges::all_of(pods, LacksAgent)) {
      const int member = static_cast<int>(awaited - pods.begin());
      return fmt::format("an instance waits for pod {}, which {}",
                         render::PodName(rendered, index, member), Activity(*awaited));
    }
  }
  return std::nullopt;
}

}  // namespace tandem::plan
