#include "operator/plan/adapters.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/order_digest.h"
#include "operator/api/pod_template.h"
#include "operator/kube/fields.h"
#include "operator/render/adapters.h"
#include "operator/render/labels.h"

namespace tandem::plan {
namespace {

using api::AdapterState;
using api::AdapterStatus;
using nlohmann::json;

bool IsOfRevision(const ObservedPod& pod, std::string_view revision) {
  return pod.adapters && pod.Label(render::kRevisionLabel) == revision;
}

std::string OrderForNewPod(const render::Rendering& rendering, const Observed& observed,
                           std::string_view revision) {
  if (!rendering.adapters || revision != rendering.revision) {
    for (const ObservedPod& pod : observed.pods) {
      if (IsOfRevision(pod, revision)) {
        return *pod.adapters;
      }
    }
  }
  return rendering.adapters.value_or("");
}

PodList LeadersOf(const std::string& revision, const Census& census) {
  PodList leaders;
  for (const api::Role role : api::kEngineRoles) {
    for (const Instance* instance : census.Tended(role)) {
      const ObservedPod* leader = instance->pods.empty() ? nullptr : instance->pods.front();
      if (leader != nullptr && leader->live() && IsOfRevision(*leader, revision)) {
        leaders.push_back(leader);
      }
    }
  }
  return leaders;
}

// Null unless the leader has acted on the order of that digest.
const AdapterStatus* WordOn(const std::string& name, const ObservedPod& leader,
                            const std::string& digest) {
  if (!leader.report || leader.report->adapter_order != digest) {
    return nullptr;
  }
  const std::vector<AdapterStatus>& adapters = leader.report->adapters;
  const auto found = std::ranges::find(adapters, name, &AdapterStatus::name);
  return found == adapters.end() ? nullptr : &*found;
}

AdapterStatus Combine(const std::string& name, const PodList& leaders, const std::string& digest) {
  AdapterStatus all = {name, leaders.empty() ? AdapterState::kLoading : AdapterState::kReady};
  std::string first_instance;
  for (const ObservedPod* leader : leaders) {
    const AdapterStatus* word = WordOn(name, *leader, digest);
    if (word != nullptr && word->state == AdapterState::kFailed) {
      return {name, AdapterState::kFailed, leader->InstanceName() + ": " + word->message};
    }
    if (word == nullptr || word->state != AdapterState::kReady) {
      all.state = AdapterState::kLoading;
    } else if (first_instance.empty()) {
      first_instance = leader->InstanceName();
      all.fingerprint = word->fingerprint;
    } else if (word->fingerprint != all.fingerprint) {
      return {name, AdapterState::kFailed,
              fmt::format("{} and {} have different files; give every pod the same", first_instance,
                          leader->InstanceName())};
    }
  }
  return all;
}

}  // namespace

void PlanAdapters(const render::Rendering& rendering, const Observed& observed, Plan& plan) {
  for (Action& action : plan.actions) {
    if (action.verb == Verb::kCreate && action.resource == kube::kPods) {
      const std::string revision =
          kube::TextAt(action.body, {"metadata", "labels", render::kRevisionLabel});
      render::GiveAdapters(OrderForNewPod(rendering, observed, revision), action.body);
    }
  }
  for (const ObservedPod& pod : observed.pods) {
    if (rendering.adapters && pod.live() && IsOfRevision(pod, rendering.revision) &&
        pod.adapters != rendering.adapters) {
      plan.Annotate(pod.meta, api::kAdaptersAnnotation, *rendering.adapters);
    }
  }
}

AdapterVerdict JudgeAdapters(const render::Rendering& rendering, const Census& census) {
  const std::string order = rendering.adapters.value_or("");
  const std::string digest = OrderDigest(order);
  const PodList leaders = LeadersOf(rendering.revision, census);
  AdapterVerdict verdict;
  const auto lags = [&](const ObservedPod* leader) {
    return (leader->report ? leader->report->adapter_order : "") != digest;
  };
  if (const auto late = std::ranges::find_if(leaders, lags); late != leaders.end()) {
    const char* trouble =
        (*late)->report ? " has yet to change its adapters" : " has not reported on its adapters";
    verdict.unready = {false, kLoadingAdaptersReason, (*late)->InstanceName() + trouble};
  }
  bool has_failure = false;
  for (const std::string& name : render::NamesInOrder(order)) {
    const AdapterStatus adapter = Combine(name, leaders, digest);
    json& entry = verdict.list.emplace_back();
    entry = {{"name", name}, {"state", api::StateName(adapter.state)}};
    if (adapter.state != AdapterState::kFailed) {
      continue;
    }
    entry["message"] = adapter.message;
    if (!std::exchange(has_failure, true)) {
      verdict.unready = {false, "AdapterFailed",
                         fmt::format("the adapter {}: {}", name, adapter.message)};
    }
  }
  return verdict;
}

}  // namespace tandem::plan
