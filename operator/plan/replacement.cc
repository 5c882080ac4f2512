#include "operator/plan/replacement.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/backoff.h"
#include "operator/kube/fields.h"
#include "operator/plan/blame.h"
#include "operator/plan/review.h"
#include "operator/plan/sightings.h"

namespace tandem::plan {
namespace {

using nlohmann::json;
using std::chrono::seconds;

constexpr seconds kSecondDelay{5};
// As the kubelet's for a container.
constexpr seconds kLongestDelay{300};
constexpr size_t kMaxResumeBytes = 128;

std::vector<std::string> UidsOf(const Instance& instance) {
  std::vector<std::string> uids;
  for (const ObservedPod* pod : instance.pods) {
    if (pod != nullptr) {
      uids.push_back(pod->meta.uid);
    }
  }
  return uids;
}

bool HasAnyOf(const Instance& instance, const std::vector<std::string>& uids) {
  return std::ranges::any_of(
      UidsOf(instance), [&](const std::string& uid) { return std::ranges::count(uids, uid) > 0; });
}

// The instance must be ready.
kube::WallTime LastToBeReady(const Instance& instance) {
  kube::WallTime last;
  for (const ObservedPod* pod : instance.pods) {
    // Readiness is dated by the node's clock, which may be behind.
    last = std::max({last, pod->ready_since.value(), pod->created});
  }
  return last;
}

bool HasRecovered(const Recovery& recovery, const Instance& instance) {
  const AgentReport* report = instance.Report();
  if (report != nullptr && report->state != api::AgentState::kUnknown) {
    return report->state == api::AgentState::kReady;
  }
  return instance.ReadyBy() && LastToBeReady(instance) > recovery.failed_at;
}

// A verdict stands while no agent answers, as just after our own start, or between the lives of one
// in a crash loop. It falls if the instance recovers after all, or one of its pods goes.
bool VerdictStands(const Recovery& recovery, const Instance& instance) {
  const auto is_going = [](const ObservedPod* pod) { return pod != nullptr && !pod->live(); };
  return (recovery.state == RecoveryState::kWaiting || recovery.state == RecoveryState::kHeld) &&
         !HasRecovered(recovery, instance) && recovery.pod_uids == UidsOf(instance) &&
         std::ranges::none_of(instance.pods, is_going);
}

// Since when all its ranks have served. Readiness alone cannot say: it holds while any group does.
std::optional<kube::WallTime> WellSince(const Instance& instance, const Observed& observed) {
  const ObservedPod* leader = instance.ReportingLeader();
  if (!instance.IsWell() ||
      (leader != nullptr && leader->report->state != api::AgentState::kReady)) {
    return std::nullopt;
  }
  kube::WallTime since = LastToBeReady(instance);
  if (leader != nullptr) {
    for (const Failure& failure : ReportedFailures(*leader, observed)) {
      const std::chrono::milliseconds outage(failure.recovery_milliseconds.value_or(0));
      since = std::max(since, failure.time + outage);
    }
  }
  return since;
}

class Planner {
 public:
  Planner(const json& deployment, const render::RecoveryBudget& budget, const Observed& observed,
          kube::WallTime now)
      : key_(kube::MetaOf(deployment).key), budget_(budget), observed_(observed), now_(now) {
    plan_.observed_resume = api::CleanLine(
        kube::TextAt(deployment, {"metadata", "annotations", api::kResumeAnnotation}),
        kMaxResumeBytes);
    resumed_ = !plan_.observed_resume.empty() &&
               plan_.observed_resume != kube::TextAt(deployment, {"status", "observedResume"});
  }

  void Review(Recovery recovery, const Instance& instance) {
    if (resumed_) {
      recovery.replacements = 0;
    }
    if (recovery.state != RecoveryState::kReplacing || !HasAnyOf(instance, recovery.pod_uids)) {
      Advance(recovery, instance);
    }
    const bool is_open = recovery.state != RecoveryState::kReplaced || recovery.replacements > 0;
    if (is_open || !instance.IsWell()) {
      plan_.unwell.insert(recovery.instance);
    }
    if (is_open) {
      plan_.recoveries.push_back(std::move(recovery));
    }
  }

  ReplacementPlan Finish() && { return std::move(plan_); }

 private:
  void Advance(Recovery& recovery, const Instance& instance) {
    const std::optional<std::string> cause = WhyBeyondRepair(instance, observed_, budget_);
    if (!cause && !VerdictStands(recovery, instance)) {
      Acquit(recovery, instance);
      return;
    }
    recovery.message = cause.value_or(recovery.message);
    recovery.pod_uids = UidsOf(instance);
    recovery.failed_at = recovery.failed_at.value_or(std::chrono::floor<seconds>(now_));
    if (resumed_) {
      Replace(recovery, "to resume it");
    } else if (recovery.replacements >= budget_.max_replacements) {
      Hold(recovery);
    } else {
      ReplaceWhenDue(recovery);
    }
  }

  void Acquit(Recovery& recovery, const Instance& instance) {
    recovery.state = RecoveryState::kReplaced;
    recovery.replace_at.reset();
    recovery.failed_at.reset();
    recovery.pod_uids.clear();
    if (recovery.replacements == 0) {
      return;
    }
    const std::optional<kube::WallTime> well_since = WellSince(instance, observed_);
    if (well_since && HasCome(*well_since + budget_.window, now_, plan_.review_at)) {
      recovery.replacements = 0;
    }
  }

  void ReplaceWhenDue(Recovery& recovery) {
    recovery.state = RecoveryState::kWaiting;
    // Status keeps whole seconds.
    recovery.replace_at = recovery.replace_at.value_or(std::chrono::floor<seconds>(now_) +
                                                       ReplacementDelay(recovery.replacements));
    if (HasCome(*recovery.replace_at, now_, plan_.review_at)) {
      ++recovery.replacements;
      Replace(recovery, fmt::format("({} of {})", recovery.replacements, budget_.max_replacements));
    }
  }

  void Replace(Recovery& recovery, const std::string& occasion) {
    recovery.state = RecoveryState::kReplacing;
    recovery.failed_at.reset();
    recovery.replace_at.reset();
    plan_.announcements.push_back({true, "Replacing",
                                   fmt::format("replacing instance {} {}: {}", recovery.instance,
                                               occasion, recovery.message)});
  }

  void Hold(Recovery& recovery) {
    const Problem hold = {
        Reason::kInstanceHeld,
        fmt::format("instance {} has failed and recovery.maxReplacements ({}) is used up, so its "
                    "pods are kept: {}. To try again, run: tandem resume {} -n {}",
                    recovery.instance, budget_.max_replacements, recovery.message, key_.name,
                    key_.namespace_name)};
    if (std::exchange(recovery.state, RecoveryState::kHeld) != RecoveryState::kHeld) {
      plan_.announcements.push_back({true, std::string(ReasonName(hold.reason)), hold.message});
    }
    recovery.replace_at.reset();
    plan_.hold = plan_.hold.value_or(hold);
  }

  const kube::ObjectKey key_;
  const render::RecoveryBudget budget_;
  const Observed& observed_;
  const kube::WallTime now_;
  bool resumed_ = false;
  ReplacementPlan plan_;
};

}  // namespace

seconds ReplacementDelay(int replacements) {
  return Backoff(replacements, kSecondDelay, kLongestDelay);
}

ReplacementPlan PlanReplacements(const json& deployment, const render::Rendering& rendering,
                                 const Observed& observed, const Census& census,
                                 kube::WallTime now) {
  std::map<std::string, Recovery> recorded;
  for (const Recovery& recovery : ReadRecoveries(kube::At(deployment, {"status"}))) {
    recorded[recovery.instance] = recovery;
  }
  Planner planner(deployment, rendering.budget, observed, now);
  const std::string deployment_name = kube::MetaOf(deployment).key.name;
  // An instance's name has its template's hash, so an edit that replaces it drops its entry.
  for (const api::Role role : api::kEngineRoles) {
    for (const Instance* instance : census.Tended(role)) {
      const std::string name = render::InstanceName(deployment_name, instance->life);
      const auto found = recorded.find(name);
      planner.Review(found == recorded.end() ? Recovery{name} : found->second, *instance);
    }
  }
  ReplacementPlan plan = std::move(planner).Finish();
  // Only the kubelet restarts a router, so it has no recovery.
  for (const Instance* router : census.Tended(api::Role::kRouter)) {
    if (!router->IsWell()) {
      plan.unwell.insert(render::InstanceName(deployment_name, router->life));
    }
  }
  return plan;
}

}  // namespace tandem::plan
