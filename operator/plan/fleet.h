#pragma once

#include <array>
#include <chrono>
#include <string_view>
#include <vector>

#include "operator/kube/timestamp.h"
#include "operator/plan/bounds.h"
#include "operator/plan/capacity.h"
#include "operator/plan/intent.h"
#include "operator/plan/losses.h"

namespace tandem::plan {

// A new pod stands in for an old one after being ready this long. By then routers have found it
// in DNS, and kube-proxy has found a new router.
inline constexpr std::chrono::seconds kHandoverDelay{10};

// A pod that has had no node for this long is not just waiting for its predecessor's devices.
inline constexpr std::chrono::seconds kPlacementPatience{120};

// A deployment's instances on their way to a goal, as they will be after the steps chosen so far.
class Fleet {
 public:
  struct OfRole {
    // The rendering that its instances are to have.
    const render::Rendering* goal = nullptr;
    Bounds bounds;
    // How many old instances stay, by the partition or a pause.
    int kept = 0;
    // Old ones that are over, but still hold their devices.
    int draining = 0;
    // Those of them that may have been lost.
    int draining_lost = 0;
    std::vector<Replica> replicas;
  };

  // Prefill and decode head for `goal`, which is `intent.rendering` or one of the earlier ones.
  Fleet(const Intent& intent, const render::Rendering& goal, const Lives& lives, bool paused,
        kube::WallTime now);

  [[nodiscard]] const OfRole& Of(api::Role role) const {
    return roles_.at(static_cast<size_t>(role));
  }
  [[nodiscard]] const Capacity& capacity() const { return capacity_; }
  [[nodiscard]] bool paused() const { return paused_; }

  [[nodiscard]] bool HasRoom(api::Role role) const;
  // For an old instance, which does not wait for a lost one to drain.
  [[nodiscard]] bool HasRoomToRestore(api::Role role) const;
  [[nodiscard]] bool IsOld(api::Role role, std::string_view template_hash) const;
  // Whether the partners of that revision are among those that stay, and so need the role.
  [[nodiscard]] bool KeepsPartners(api::Role role, std::string_view revision) const;
  // A single instance without surge can only be replaced by taking it, and its partners, away.
  [[nodiscard]] bool AcceptsOutage(api::Role role) const;
  // Orders old templates by how much serves with them, alike in prefill and decode.
  [[nodiscard]] std::pair<int, int> Worth(api::Role role, std::string_view revision,
                                          std::string_view template_hash) const;

  // Returns the index that it gets, the lowest that is free.
  int Create(api::Role role, const render::Rendering& from);
  void Retire(const Replica& replica);

 private:
  OfRole& Mutable(api::Role role) { return roles_.at(static_cast<size_t>(role)); }
  void Add(Replica replica);
  [[nodiscard]] bool IsSurplus(const Replica& replica) const;
  [[nodiscard]] int CountKept(api::Role role, const Lives& lives) const;

  const render::Rendering& intended_;
  const bool paused_;
  std::array<OfRole, api::kRoles.size()> roles_;
  Capacity capacity_;
};

}  // namespace tandem::plan
