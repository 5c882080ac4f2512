#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "operator/api/types.h"
#include "operator/plan/observed.h"
#include "operator/render/render.h"

namespace tandem::plan {

using PodList = std::vector<const ObservedPod*>;

// One life of a replica of a role. A router counts as an instance of one pod.
struct Instance {
  render::Life life;
  // By member. Null for each pod that is missing.
  PodList pods;
  // Whether it is in RoleCensus::wanted.
  bool is_wanted = false;

  template <typename Test>
  [[nodiscard]] bool AnyPod(const Test& test) const {
    return std::ranges::any_of(
        pods, [&](const ObservedPod* pod) { return pod != nullptr && test(*pod); });
  }

  // Whether each of its pods has been ready since `time` or before.
  [[nodiscard]] bool ReadyBy(kube::WallTime time = kube::WallTime::max()) const;
  // Whether some pod of it is live.
  [[nodiscard]] bool Exists() const;
  [[nodiscard]] bool LacksNode() const;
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
  // The latest life of each instance that the rendering asks for, in any state. They are the lowest
  // indexes, but for those that a scale-down found worse off than a higher one.
  std::vector<Instance> wanted;
  // The same of those that it no longer asks for, until their last pod is being deleted.
  std::vector<Instance> outgoing;
  // The other lives that still have a pod.
  std::vector<Instance> ended;

  // Those of `wanted` that have a pod, and `outgoing`.
  [[nodiscard]] std::vector<const Instance*> Present() const;
  [[nodiscard]] int CountExisting() const;
};

// Points into the pods that it was taken of.
class Census {
 public:
  // With a default Rendering, every live pod is outgoing.
  Census(const render::Rendering& rendering, const std::vector<ObservedPod>& pods);

  [[nodiscard]] const RoleCensus& Of(api::Role role) const {
    return roles_.at(static_cast<size_t>(role));
  }

  // The instances whose troubles matter: those wanted, and the outgoing ones while a pause or a
  // partition keeps them. Otherwise the spec has moved on from those.
  [[nodiscard]] std::vector<const Instance*> Tended(api::Role role) const;

  // Pods whose names are not ours.
  [[nodiscard]] const PodList& strays() const { return strays_; }

 private:
  std::array<RoleCensus, api::kRoles.size()> roles_;
  PodList strays_;
  bool keeps_outgoing_;
};

}  // namespace tandem::plan
