#include "operator/plan/rollout.h"

#include <algorithm>

#include "operator/plan/retirement.h"

namespace tandem::plan {
namespace {

using api::Role;
using render::Rendering;

// The earlier rendering whose pods of that role serve best. Null if none has other pods.
const Rendering* BestEarlier(const Intent& intent, const Fleet& fleet, Role role) {
  const Rendering* best = nullptr;
  std::pair<int, int> best_worth;
  for (const Intent::Earlier& entry : intent.earlier) {
    const std::string& template_hash = render::RoleOf(entry.rendering, role).template_hash;
    const auto worth = fleet.Worth(role, entry.rendering.revision, template_hash);
    if (fleet.IsOld(role, template_hash) && (best == nullptr || worth > best_worth)) {
      best = &entry.rendering;
      best_worth = worth;
    }
  }
  return best;
}

// Renderings of one revision may share a role's pods while the other role's work in only one.
const Rendering* BestToGatherOn(const Intent& intent, const Fleet& fleet, Role role) {
  const Rendering* best = nullptr;
  std::pair<int, int> best_worth;
  for (const Intent::Earlier& entry : intent.earlier) {
    const auto worth_in = [&](Role one) {
      return fleet.Worth(one, entry.rendering.revision,
                         render::RoleOf(entry.rendering, one).template_hash);
    };
    const std::pair<int, int> worth = worth_in(role);
    if (worth.second > 0 && worth_in(PartnerOf(role)).second > 0 && worth > best_worth) {
      best = &entry.rendering;
      best_worth = worth;
    }
  }
  return best != nullptr ? best : BestEarlier(intent, fleet, role);
}

// After an edit in mid-rollout, a role may be full of instances that are each the last of an old
// revision. None can go without its partners, and those have nothing new to pair with. Then the
// deployment first gathers on one of the old revisions, which this returns.
const Rendering* Detour(const Intent& intent, const Fleet& fleet) {
  for (const Role role : api::kEngineRoles) {
    const Fleet::OfRole& own = fleet.Of(role);
    const auto& revisions = fleet.capacity().Revisions(role);
    const bool each_is_last = std::ranges::all_of(revisions, [&](const auto& entry) {
      return entry.first != own.goal->revision && entry.second.all == 1 &&
             entry.second.ready == 1 && fleet.capacity().Of(PartnerOf(role), entry.first).ready > 0;
    });
    if (each_is_last && own.kept < own.bounds.replicas &&
        std::ssize(revisions) >= std::max(own.bounds.ceiling, 2)) {
      return BestToGatherOn(intent, fleet, role);
    }
  }
  return nullptr;
}

class Stepper {
 public:
  Stepper(const Intent& intent, const Lives& lives, Fleet fleet)
      : intent_(intent), lives_(lives), fleet_(std::move(fleet)) {}

  Steps Run() && {
    for (const Role role : api::kRoles) {
      RefillKept(role);
      RestoreLost(role);
    }
    for (const Role role : api::kEngineRoles) {
      RestorePartners(role);
    }
    steps_.retired = RetireWhatCanGo(lives_, fleet_);
    size_t before = 0;
    do {
      before = steps_.births.size();
      for (const Role role : api::kRoles) {
        CreateOneNew(role);
      }
    } while (steps_.births.size() > before);
    return std::move(steps_);
  }

 private:
  void Create(Role role, const Rendering& from) {
    steps_.births.push_back({&from, role, fleet_.Create(role, from)});
  }

  // Only gaps are filled: raising the partition takes no new instance back.
  void RefillKept(Role role) {
    const Fleet::OfRole& own = fleet_.Of(role);
    const Rendering* earlier = own.kept > 0 ? BestEarlier(intent_, fleet_, role) : nullptr;
    while (earlier != nullptr && fleet_.capacity().Total(role).old < own.kept &&
           std::ssize(own.replicas) < own.bounds.replicas && fleet_.HasRoomToRestore(role)) {
      Create(role, *earlier);
    }
  }

  // Until a new instance has shown that it works, a lost old one comes back as it was. Otherwise
  // evictions would wear the service away behind an edit that cannot start.
  void RestoreLost(Role role) {
    for (const Instance* lost : lives_.Of(role).lost) {
      const std::string& template_hash = lost->life.template_hash;
      const Rendering* earlier = intent_.Find(role, template_hash);
      const Capacity::Serving serving = fleet_.capacity().ServingOf(role);
      if (earlier != nullptr && fleet_.IsOld(role, template_hash) && serving.new_available == 0 &&
          serving.expected < fleet_.Of(role).bounds.floor && fleet_.HasRoomToRestore(role) &&
          HasPartners(role, *earlier) && !HasSuccessor(*lost)) {
        Create(role, *earlier);
      }
    }
  }

  [[nodiscard]] bool HasSuccessor(const Instance& lost) const {
    return std::ranges::any_of(fleet_.Of(lost.life.role).replicas, [&](const Replica& replica) {
      return replica.template_hash == lost.life.template_hash && replica.index == lost.life.index;
    });
  }

  // Or will have, once those that were lost with it are back.
  [[nodiscard]] bool HasPartners(Role role, const Rendering& earlier) const {
    const Role partner = PartnerOf(role);
    if (role == Role::kRouter || earlier.revision == fleet_.Of(role).goal->revision ||
        fleet_.capacity().Of(partner, earlier.revision).all > 0) {
      return true;
    }
    return fleet_.HasRoomToRestore(partner) &&
           std::ranges::any_of(intent_.earlier, [&](const Intent::Earlier& entry) {
             return entry.rendering.revision == earlier.revision &&
                    HasLost(partner, entry.rendering);
           });
  }

  // An outage that the spec accepts is no loss.
  [[nodiscard]] bool HasLost(Role role, const Rendering& from) const {
    return !fleet_.AcceptsOutage(role) &&
           std::ranges::any_of(lives_.Of(role).lost, [&](const Instance* lost) {
             return lost->life.template_hash == render::RoleOf(from, role).template_hash;
           });
  }

  // An old revision that is still needed gets back the role that it has lost.
  void RestorePartners(Role role) {
    const Role partner = PartnerOf(role);
    const Capacity& capacity = fleet_.capacity();
    for (const Intent::Earlier& entry : intent_.earlier) {
      const std::string& revision = entry.rendering.revision;
      if (revision == fleet_.Of(role).goal->revision || capacity.Of(role, revision).all > 0 ||
          capacity.Of(partner, revision).all == 0 || !fleet_.HasRoomToRestore(role)) {
        continue;
      }
      const bool is_missed = HasLost(role, entry.rendering) &&
                             capacity.ServingOf(partner).expected < fleet_.Of(partner).bounds.floor;
      if (is_missed || fleet_.KeepsPartners(role, revision)) {
        Create(role, entry.rendering);
      }
    }
  }

  void CreateOneNew(Role role) {
    const Fleet::OfRole& own = fleet_.Of(role);
    const int old_that_stay = std::min(own.kept, fleet_.capacity().Total(role).old);
    const auto have = std::ranges::count(own.replicas, Replica::Kind::kNew, &Replica::kind);
    if (have < own.bounds.replicas - old_that_stay && fleet_.HasRoom(role)) {
      Create(role, *own.goal);
    }
  }

  const Intent& intent_;
  const Lives& lives_;
  Fleet fleet_;
  Steps steps_;
};

}  // namespace

Steps PlanSteps(const Intent& intent, const Lives& lives, bool paused, kube::WallTime now) {
  Fleet fleet(intent, intent.rendering, lives, paused, now);
  if (const Rendering* detour = paused ? nullptr : Detour(intent, fleet)) {
    return Stepper(intent, lives, Fleet(intent, *detour, lives, paused, now)).Run();
  }
  return Stepper(intent, lives, std::move(fleet)).Run();
}

}  // namespace tandem::plan
