#include "operator/plan/losses.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <string_view>

#include "common/exit_code.h"
#include "operator/plan/review.h"

namespace tandem::plan {
namespace {

// After its grace period. A pod that stays Terminating must not bring back a spec of long ago.
constexpr std::chrono::seconds kMemoryOfALoss{60};
// A node is tainted just after its pods are marked. Until then a successor could be placed on it.
constexpr std::chrono::seconds kTimeToTaint{3};
constexpr size_t kFewestNodesInAnOutage = 3;
// Nodes that are cut off together are marked one by one, as their leases run out.
constexpr std::chrono::seconds kSpreadOfAnOutage{30};

// When several nodes are silent, it may be the control plane that is cut off while their pods
// serve on. Only the node controller sees the whole cluster, and it paces its evictions by that.
bool LooksLikeOutage(const Observed& observed) {
  kube::WallTime latest;
  for (const ObservedPod& pod : observed.pods) {
    latest = std::max(latest, pod.node_lost_since.value_or(latest));
  }
  std::set<std::string_view> silent;
  for (const ObservedPod& pod : observed.pods) {
    // A pod may stay Terminating for days on a node that died alone.
    if (pod.node_lost_since &&
        (!pod.meta.deleting || *pod.node_lost_since + kSpreadOfAnOutage >= latest)) {
      silent.insert(pod.node);
    }
  }
  return silent.size() >= kFewestNodesInAnOutage;
}

// An agent is ready, drains or gets past loading only once all of its instance's pods are there.
bool ShowsItWasWhole(const ObservedPod& pod) {
  const bool past_loading = pod.report && pod.report->state != api::AgentState::kLoading &&
                            pod.report->state != api::AgentState::kUnknown;
  return pod.ready_since || past_loading || (pod.agent_exit && pod.agent_exit->code == kExitOk);
}

// Pods are created in order, so the last ones may be missing only because they never were.
bool HasLostAPod(const Instance& instance) {
  const auto missing = std::ranges::find(instance.pods, nullptr);
  if (missing == instance.pods.end()) {
    return false;
  }
  return std::any_of(missing, instance.pods.end(), std::identity()) ||
         instance.AnyPod(ShowsItWasWhole);
}

class Sorter {
 public:
  Sorter(const Observed& observed, const std::vector<Recovery>& recoveries, kube::WallTime now)
      : trusts_silence_(!LooksLikeOutage(observed)), now_(now) {
    for (const Recovery& recovery : recoveries) {
      if (recovery.state == RecoveryState::kReplacing) {
        condemned_.insert(recovery.pod_uids.begin(), recovery.pod_uids.end());
      }
    }
  }

  // For an instance's latest life.
  void Judge(const Instance& instance) {
    const auto ends_life = [&](const ObservedPod& pod) { return EndsLife(pod); };
    if (HasLostAPod(instance) || instance.AnyPod(ends_life)) {
      End(instance);
    } else {
      RoleOf(instance).standing.push_back(&instance);
    }
  }

  void End(const Instance& instance) {
    std::ranges::remove_copy(instance.pods, std::back_inserter(lives_.remains), nullptr);
    const auto is_marked = [](const ObservedPod& pod) {
      return pod.disrupted || pod.node_lost_since;
    };
    const auto stays = [](const ObservedPod& pod) { return !pod.meta.deleting; };
    const auto drains = [&](const ObservedPod& pod) {
      return !pod.deletion_deadline || !HasCome(*pod.deletion_deadline, now_, lives_.review_at);
    };
    const auto is_unready = [](const ObservedPod& pod) { return !pod.ready_since; };
    const auto is_news = [&](const ObservedPod& pod) {
      return !pod.deletion_deadline ||
             !HasCome(*pod.deletion_deadline + kMemoryOfALoss, now_, lives_.review_at);
    };
    // Neither the operator nor a user leaves a mark on the pods that they delete.
    const bool may_be_lost =
        instance.AnyPod(is_marked) || instance.AnyPod(stays) || !instance.AnyPod(is_unready);
    if (may_be_lost && instance.AnyPod(is_news)) {
      RoleOf(instance).lost.push_back(&instance);
    }
    if (!instance.AnyPod(is_marked) && instance.AnyPod(drains)) {
      RoleOf(instance).draining.push_back(&instance);
    }
  }

  Lives Finish() && { return std::move(lives_); }

 private:
  bool EndsLife(const ObservedPod& pod) {
    return pod.meta.deleting || condemned_.contains(pod.meta.uid) ||
           (pod.node_lost_since && trusts_silence_ &&
            HasCome(*pod.node_lost_since + kTimeToTaint, now_, lives_.review_at)) ||
           (pod.finished && HasCome(pod.created + kShortestPodLife, now_, lives_.review_at));
  }

  Lives::OfRole& RoleOf(const Instance& instance) {
    return lives_.roles.at(static_cast<size_t>(instance.life.role));
  }

  const bool trusts_silence_;
  const kube::WallTime now_;
  std::set<std::string_view> condemned_;
  Lives lives_;
};

}  // namespace

Lives SortLives(const Census& census, const Observed& observed,
                const std::vector<Recovery>& recoveries, kube::WallTime now) {
  Sorter sorter(observed, recoveries, now);
  for (const api::Role role : api::kRoles) {
    for (const Instance* instance : census.Of(role).Present()) {
      sorter.Judge(*instance);
    }
    for (const Instance& instance : census.Of(role).ended) {
      sorter.End(instance);
    }
  }
  return std::move(sorter).Finish();
}

}  // namespace tandem::plan
