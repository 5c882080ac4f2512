#include "operator/plan/surroundings.h"

#include <algorithm>
#include <set>
#include <utility>

#include "operator/plan/capacity.h"
#include "operator/plan/drift.h"
#include "operator/plan/scaling.h"
#include "operator/render/companions.h"
#include "operator/render/labels.h"

namespace tandem::plan {
namespace {

using api::Role;
using nlohmann::json;

// The role's ready instances that have a ready partner. All the ready ones if none has: a drain
// need not wait where nothing serves.
int CountInService(Role role, const Lives& lives) {
  std::set<std::string_view> partnered;
  for (const Instance* partner : lives.Of(PartnerOf(role)).standing) {
    if (partner->ReadyBy()) {
      partnered.insert(partner->Label(render::kRevisionLabel));
    }
  }
  int ready = 0;
  int paired = 0;
  for (const Instance* instance : lives.Of(role).standing) {
    if (instance->ReadyBy()) {
      ++ready;
      paired += partnered.contains(instance->Label(render::kRevisionLabel)) ? 1 : 0;
    }
  }
  return paired > 0 ? paired : ready;
}

// The pods that must be ready for one to be evicted. It follows what is ready, since each pod of a
// surge would otherwise allow one more eviction, and old instances may be smaller than new ones.
int BudgetedPods(const render::RoleRendering& role, const Lives& lives) {
  int ready_pods = 0;
  int in_ready_instances = 0;
  for (const Instance* instance : lives.Of(role.role).standing) {
    const auto ready = static_cast<int>(std::ranges::count_if(
        instance->pods, [](const ObservedPod* pod) { return pod != nullptr && pod->ready_since; }));
    ready_pods += ready;
    in_ready_instances += instance->ReadyBy() ? ready : 0;
  }
  const int lacking = std::max(role.replicas - CountInService(role.role, lives), 0);
  return std::max(ready_pods, in_ready_instances + lacking * role.pods_per_replica);
}

void PlanScalerStatus(const ObservedScaler& scaler, Role role, const Census& census, Plan& plan) {
  json status = {{"replicas", census.Of(role).CountExisting()},
                 {"selector", render::ScalerSelector(scaler.meta.controller.name, role)}};
  if (status["replicas"] != scaler.reported_replicas || status["selector"] != scaler.selector) {
    plan.actions.push_back({Verb::kSetStatus, kScalers, scaler.meta, std::move(status)});
  }
}

}  // namespace

void PlanServices(const render::Rendering& rendering, const Observed& observed, Plan& plan) {
  for (const json& rendered : rendering.services) {
    if (const auto* existing = FindCounterpart(observed.services, rendered)) {
      plan.Mend(kube::kServices, existing->meta, ServicePatch(rendered, *existing));
    } else {
      plan.Create(kube::kServices, rendered);
    }
  }
}

void PlanNetworkPolicy(const render::Rendering& rendering, const Observed& observed, Plan& plan) {
  const json& rendered = rendering.network_policy;
  if (rendered.is_null()) {
    for (const ObservedSpec& policy : observed.network_policies) {
      plan.Delete(kube::kNetworkPolicies, policy.meta);
    }
  } else if (const auto* existing = FindCounterpart(observed.network_policies, rendered)) {
    plan.Mend(kube::kNetworkPolicies, existing->meta, NetworkPolicyPatch(rendered, *existing));
  } else {
    plan.Create(kube::kNetworkPolicies, rendered);
  }
}

void PlanBudgets(const render::Rendering& rendering, const Observed& observed, const Lives& lives,
                 Plan& plan) {
  for (const Role role : api::kRoles) {
    const render::RoleRendering& pods = render::RoleOf(rendering, role);
    json rendered = pods.disruption_budget;
    render::SetBudgetedPods(BudgetedPods(pods, lives), rendered);
    if (const auto* existing = FindCounterpart(observed.budgets, rendered)) {
      plan.Mend(kube::kDisruptionBudgets, existing->meta, BudgetPatch(rendered, *existing));
    } else {
      plan.Create(kube::kDisruptionBudgets, std::move(rendered));
    }
  }
}

void PlanScalers(const render::Rendering& rendering, const Observed& observed, const Census& census,
                 Plan& plan) {
  for (const Role role : api::kEngineRoles) {
    const json& rendered = render::RoleOf(rendering, role).scaler;
    const ObservedScaler* existing = FindScaler(observed, role);
    if (existing == nullptr) {
      if (!rendered.is_null() && observed.serves_scalers) {
        plan.Create(kScalers, rendered);
      }
    } else if (rendered.is_null()) {
      plan.Delete(kScalers, existing->meta);
    } else if (!existing->meta.deleting) {
      PlanScalerStatus(*existing, role, census, plan);
    }
  }
}

}  // namespace tandem::plan
