#include "operator/plan/census.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "operator/render/labels.h"

namespace tandem::plan {
namespace {

std::set<std::string_view> ReadyRevisions(const RoleCensus& role, kube::WallTime time) {
  std::set<std::string_view> revisions;
  for (const PodList* pods : {&role.wanted, &role.outgoing}) {
    for (const ObservedPod* pod : *pods) {
      if (ReadyBy(pod, time)) {
        revisions.insert(pod->Label(render::kRevisionLabel));
      }
    }
  }
  return revisions;
}

}  // namespace

Census::Census(const render::Rendering& rendering, const std::vector<ObservedPod>& pods) {
  std::map<std::string, const ObservedPod*> unclaimed;
  for (const ObservedPod& pod : pods) {
    unclaimed[pod.meta.key.name] = &pod;
  }
  for (const api::Role role : api::kRoles) {
    const render::RoleRendering& rendered = render::RoleOf(rendering, role);
    for (int index = 0; index < rendered.replicas; ++index) {
      const auto claimed = unclaimed.extract(render::PodName(rendered, index));
      roles_.at(static_cast<size_t>(role)).wanted.push_back(claimed ? claimed.mapped() : nullptr);
    }
  }
  for (const auto& entry : unclaimed) {
    const ObservedPod* pod = entry.second;
    if (!pod->live()) {
      continue;
    }
    const auto* role =
        std::ranges::find(api::kRoles, pod->Label(render::kRoleLabel), api::RoleName);
    if (role == api::kRoles.end()) {
      strays_.push_back(pod);
    } else {
      roles_.at(static_cast<size_t>(*role)).outgoing.push_back(pod);
    }
  }
}

std::set<std::string_view> Census::ServingRevisions(kube::WallTime time) const {
  std::set<std::string_view> both;
  std::ranges::set_intersection(ReadyRevisions(Of(api::Role::kPrefill), time),
                                ReadyRevisions(Of(api::Role::kDecode), time),
                                std::inserter(both, both.end()));
  return both;
}

bool ReadyBy(const ObservedPod* pod, kube::WallTime time) {
  return pod != nullptr && pod->live() && pod->ready_since && *pod->ready_since <= time;
}

}  // namespace tandem::plan
