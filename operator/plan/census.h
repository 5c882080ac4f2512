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

// One replica of a role. A router counts as an instance of one pod.
struct Instance {
  // Null for each pod that is missing.
  PodList pods;

  // Whether each of its pods has been ready since `time` or before.
  [[nodiscard]] bool ReadyBy(kube::WallTime time = kube::WallTime::max()) const;
  // Whether some pod of it is live.
  [[nodiscard]] bool Exists() const;
  // Whether all are.
  [[nodiscard]] bool IsWhole() const;
  // Its leader, if that is live and has answered; and what it last said. Otherwise null.
  [[nodiscard]] const ObservedPod* ReportingLeader() const;
  [[nodiscard]] const AgentReport* Report() const;
  // The same, but only if it says that ranks are down, which readiness shows late or never.
  [[nodiscard]] const AgentReport* Trouble() const;
  [[nodiscard]] bool IsWell() const { return ReadyBy() && Trouble() == nullptr; }
  // Whether it takes requests, perhaps with only some of its groups.
  [[nodiscard]] bool Serves() const;
  // A label that its pods share. Empty if it has none.
  [[nodiscard]] std::string_view Label(std::string_view key) const;
};

// One role's instances, set against the rendering.
struct RoleCensus {
  // By index and member, the pods that have the names the rendering asks for, in any state.
  std::vector<Instance> wanted;
  // Made of the live pods that it no longer asks for.
  std::vector<Instance> outgoing;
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

  // The revisions with a prefill and a decode instance that were both ready by `time`.
  [[nodiscard]] std::set<std::string_view> ServingRevisions(kube::WallTime time) const;

 private:
  std::array<RoleCensus, api::kRoles.size()> roles_;
  PodList strays_;
};

}  // namespace tandem::plan
