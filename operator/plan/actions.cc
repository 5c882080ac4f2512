#include "operator/plan/actions.h"

#include <algorithm>
#include <set>
#include <utility>

#include "operator/plan/census.h"
#include "operator/plan/drift.h"
#include "operator/plan/rollout.h"

namespace tandem::plan {
namespace {

using nlohmann::json;
using Uids = std::set<std::string_view>;

void Create(const kube::Resource& resource, json object, Plan& plan) {
  kube::ObjectMeta target{.key = kube::MetaOf(object).key};
  plan.actions.push_back({Verb::kCreate, resource, std::move(target), std::move(object)});
}

void Mend(const kube::Resource& resource, const kube::ObjectMeta& target, json patch, Plan& plan) {
  if (!patch.is_null() && !target.deleting) {
    plan.actions.push_back({Verb::kPatch, resource, target, std::move(patch)});
  }
}

void Delete(const kube::Resource& resource, const kube::ObjectMeta& target, Plan& plan) {
  if (!target.deleting) {
    plan.actions.push_back({Verb::kDelete, resource, target});
  }
}

void ReviewAt(kube::WallTime time, Plan& plan) {
  plan.review_at = std::min(plan.review_at.value_or(time), time);
}

template <typename Item>
const Item* FindCounterpart(const std::vector<Item>& items, const json& rendered) {
  const kube::ObjectKey key = kube::MetaOf(rendered).key;
  const auto found =
      std::ranges::find_if(items, [&](const Item& item) { return item.meta.key == key; });
  return found == items.end() ? nullptr : &*found;
}

void PlanConfigMaps(const render::Rendering& rendering, const Observed& observed, Plan& plan) {
  std::set<std::string> in_use;
  for (const json& rendered : rendering.config_maps) {
    in_use.insert(kube::MetaOf(rendered).key.name);
    if (const auto* existing = FindCounterpart(observed.config_maps, rendered)) {
      Mend(kube::kConfigMaps, existing->meta, LabelPatch(rendered, existing->labels), plan);
    } else {
      Create(kube::kConfigMaps, rendered, plan);
    }
  }
  // Terminating pods count: they drain with their configuration mounted.
  for (const ObservedPod& pod : observed.pods) {
    in_use.insert(pod.config_maps.begin(), pod.config_maps.end());
  }
  for (const ObservedConfigMap& config_map : observed.config_maps) {
    if (!in_use.contains(config_map.meta.key.name)) {
      Delete(kube::kConfigMaps, config_map.meta, plan);
    }
  }
}

void PlanServices(const render::Rendering& rendering, const Observed& observed, Plan& plan) {
  for (const json& rendered : rendering.services) {
    if (const auto* existing = FindCounterpart(observed.services, rendered)) {
      Mend(kube::kServices, existing->meta, ServicePatch(rendered, *existing), plan);
    } else {
      Create(kube::kServices, rendered, plan);
    }
  }
}

Uids CondemnedPods(const std::vector<Recovery>& recoveries) {
  Uids uids;
  for (const Recovery& recovery : recoveries) {
    if (recovery.state == RecoveryState::kReplacing) {
      uids.insert(recovery.pod_uids.begin(), recovery.pod_uids.end());
    }
  }
  return uids;
}

void PlanFailedPods(const Observed& observed, const Uids& condemned, kube::WallTime now,
                    Plan& plan) {
  for (const ObservedPod& pod : observed.pods) {
    if (condemned.contains(pod.meta.uid)) {
      Delete(kube::kPods, pod.meta, plan);
      continue;
    }
    if (!pod.finished) {
      continue;
    }
    if (const kube::WallTime due = pod.created + kShortestPodLife; due > now) {
      ReviewAt(due, plan);
    } else {
      Delete(kube::kPods, pod.meta, plan);
    }
  }
}

void PlanRetirement(const render::Rendering& rendering, const Observed& observed,
                    const Census& census, kube::WallTime now, Plan& plan) {
  for (const ObservedPod* pod : PodsToRetire(rendering, census, now)) {
    Delete(kube::kPods, pod->meta, plan);
  }
  const auto is_rolling = [&](api::Role role) { return !census.Of(role).outgoing.empty(); };
  if (std::ranges::none_of(api::kRoles, is_rolling)) {
    return;
  }
  for (const ObservedPod& pod : observed.pods) {
    if (pod.ready_since && *pod.ready_since + kHandoverDelay > now) {
      ReviewAt(*pod.ready_since + kHandoverDelay, plan);
    }
  }
}

// A new pod would link up with an old one that is stopping, and be drained with it.
bool IsBeingReplaced(const Instance& instance, const Uids& condemned) {
  return std::ranges::any_of(instance.pods, [&](const ObservedPod* pod) {
    return pod != nullptr && condemned.contains(pod->meta.uid);
  });
}

// The roles take turns, so that when quota or nodes run out each has some pods.
void PlanWantedPods(const render::Rendering& rendering, const Census& census, const Uids& condemned,
                    Plan& plan) {
  const int most_replicas =
      std::max({rendering.prefill.replicas, rendering.decode.replicas, rendering.router.replicas});
  size_t created = 0;
  for (int index = 0; index < most_replicas; ++index) {
    for (const api::Role role : api::kRoles) {
      const render::RoleRendering& rendered = render::RoleOf(rendering, role);
      if (index >= rendered.replicas || IsBeingReplaced(census.Of(role).wanted[index], condemned)) {
        continue;
      }
      for (int member = 0; member < rendered.pods_per_replica; ++member) {
        const ObservedPod* pod = census.Of(role).wanted[index].pods[member];
        if (pod == nullptr && created++ < kMaxPodsCreatedInAPass) {
          Create(kube::kPods, render::MakePod(rendered, index, member), plan);
        } else if (pod != nullptr && pod->live()) {
          json labelled;
          labelled["metadata"]["labels"] = render::PodLabels(rendered, index, member);
          Mend(kube::kPods, pod->meta, LabelPatch(labelled, pod->labels), plan);
        }
      }
    }
  }
}

}  // namespace

Plan PlanActions(const render::Rendering& rendering, const Observed& observed,
                 const std::vector<Recovery>& recoveries, kube::WallTime now) {
  const Census census(rendering, observed.pods);
  Plan plan;
  PlanConfigMaps(rendering, observed, plan);
  PlanServices(rendering, observed, plan);
  const Uids condemned = CondemnedPods(recoveries);
  PlanFailedPods(observed, condemned, now, plan);
  PlanRetirement(rendering, observed, census, now, plan);
  PlanWantedPods(rendering, census, condemned, plan);
  return plan;
}

}  // namespace tandem::plan
