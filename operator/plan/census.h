#pragma once

#include <array>
#include <set>
#include <string_view>
#include <vector>

#include "operator/api/types.h"
#include "operator/plan/observed.h"
#include "operator/render/render.h"

namespace tandem::plan {

using PodList = std::vector<const ObservedPod*>;

// One role's pods, set against the rendering.
struct RoleCensus {
  // By index, the pod that has each name the rendering asks for, in any state; or null.
  PodList wanted;
  // The live pods that it no longer asks for.
  PodList outgoing;
};

// Points into the pods that it was taken of.
class Census {
 public:
  // With a default Rendering, every live pod is outgoing.
  Census(const render::Rendering& rendering, const std::vector<ObservedPod>& pods);

  [[nodiscard]] const RoleCensus& Of(api::Role role) const {
    return roles_.at(static_cast<size_t>(role));
  }

  // Live pods that are not wanted and have lost their role label.
  [[nodiscard]] const PodList& strays() const { return strays_; }

  // The revisions with a prefill and a decode pod that were both ready by `time`.
  [[nodiscard]] std::set<std::string_view> ServingRevisions(kube::WallTime time) const;

 private:
  std::array<RoleCensus, api::kRoles.size()> roles_;
  PodList strays_;
};

// Whether there is a pod, and it has been ready since `time` or before.
bool ReadyBy(const ObservedPod* pod, kube::WallTime time = kube::WallTime::max());

}  // namespace tandem::plan
