#include "operator/plan/fleet.h"

#include <algorithm>

#include "operator/render/labels.h"

namespace tandem::plan {

using api::Role;

Fleet::Fleet(const Intent& intent, const render::Rendering& goal, const Lives& lives, bool paused,
             kube::WallTime now)
    : intended_(intent.rendering),
      paused_(paused),
      capacity_(goal.revision,
                intent.rendering.prefill.replicas > 0 && intent.rendering.decode.replicas > 0) {
  const auto is_stranded = [&](const ObservedPod& pod) {
    return pod.LacksNode() && pod.created + kPlacementPatience <= now;
  };
  for (const Role role : api::kRoles) {
    OfRole& own = Mutable(role);
    own.goal = role == Role::kRouter ? &intent.rendering : &goal;
    own.bounds = BoundsOf(intent.rendering, role);
    for (const Instance* instance : lives.Of(role).draining) {
      if (IsOld(role, instance->life.template_hash)) {
        ++own.draining;
        own.draining_lost += static_cast<int>(std::ranges::count(lives.Of(role).lost, instance));
      }
    }
    for (const Instance* instance : lives.Of(role).standing) {
      const render::Rendering* source = intent.Find(role, instance->life.template_hash);
      Add({.instance = instance,
           .role = role,
           .revision = source == nullptr ? instance->Label(render::kRevisionLabel)
                                         : std::string_view(source->revision),
           .template_hash = instance->life.template_hash,
           .index = instance->life.index,
           .ready = instance->ReadyBy(),
           .settled = instance->ReadyBy(now - kHandoverDelay),
           .stranded = instance->AnyPod(is_stranded)});
    }
  }
  for (const Role role : api::kRoles) {
    Mutable(role).kept = Of(role).goal == &intent.rendering ? CountKept(role, lives) : 0;
  }
}

int Fleet::CountKept(Role role, const Lives& lives) const {
  const OfRole& own = Of(role);
  const Capacity::Tally total = capacity_.Total(role);
  const auto is_old = [&](const Instance* lost) { return IsOld(role, lost->life.template_hash); };
  const bool is_through = total.all > 0 && total.old == 0 && own.draining == 0 &&
                          std::ranges::none_of(lives.Of(role).lost, is_old);
  if (paused_ && !is_through) {
    return std::max(own.bounds.replicas - capacity_.ServingOf(role).new_available,
                    own.bounds.partition);
  }
  if (role == Role::kRouter) {
    return 0;
  }
  // A new revision is of no use in one role alone.
  const Role partner = PartnerOf(role);
  const Bounds& other = Of(partner).bounds;
  const bool partner_stays = other.replicas > 0 && other.partition == other.replicas &&
                             capacity_.Total(partner).all > 0 &&
                             capacity_.Of(partner, own.goal->revision).all == 0;
  return partner_stays ? own.bounds.replicas : own.bounds.partition;
}

bool Fleet::HasRoom(Role role) const {
  return std::ssize(Of(role).replicas) + Of(role).draining < Of(role).bounds.ceiling;
}

bool Fleet::HasRoomToRestore(Role role) const {
  const OfRole& own = Of(role);
  return std::ssize(own.replicas) + own.draining - own.draining_lost < own.bounds.ceiling;
}

bool Fleet::IsOld(Role role, std::string_view template_hash) const {
  return render::RoleOf(*Of(role).goal, role).template_hash != template_hash;
}

bool Fleet::KeepsPartners(Role role, std::string_view revision) const {
  const Role partner = PartnerOf(role);
  const int partners = capacity_.Of(partner, revision).all;
  return role != Role::kRouter && revision != Of(role).goal->revision && partners > 0 &&
         Of(role).bounds.replicas > 0 && capacity_.Total(partner).old - partners < Of(partner).kept;
}

bool Fleet::AcceptsOutage(Role role) const {
  // A surge from before it was turned off is worth waiting for, unless it has no node.
  const auto counts = [](const Replica& replica) {
    return replica.kind == Replica::Kind::kOld || replica.instance == nullptr ||
           !replica.instance->LacksNode();
  };
  return Of(role).bounds.ceiling == 1 && std::ranges::count_if(Of(role).replicas, counts) <= 1;
}

std::pair<int, int> Fleet::Worth(Role role, std::string_view revision,
                                 std::string_view template_hash) const {
  const auto of_template = std::ranges::count_if(Of(role).replicas, [&](const Replica& replica) {
    return replica.ready && replica.template_hash == template_hash;
  });
  const int prefills = capacity_.Of(Role::kPrefill, revision).ready;
  const int decodes = capacity_.Of(Role::kDecode, revision).ready;
  return {role == Role::kRouter ? 0 : prefills + decodes, static_cast<int>(of_template)};
}

int Fleet::Create(Role role, const render::Rendering& from) {
  const std::string& template_hash = render::RoleOf(from, role).template_hash;
  std::vector<bool> taken(Of(role).replicas.size() + 1);
  for (const Replica& replica : Of(role).replicas) {
    if (replica.template_hash == template_hash && replica.index < std::ssize(taken)) {
      taken[replica.index] = true;
    }
  }
  const int index = static_cast<int>(std::find(taken.begin(), taken.end(), false) - taken.begin());
  Add({.role = role, .revision = from.revision, .template_hash = template_hash, .index = index});
  return index;
}

void Fleet::Retire(const Replica& replica) {
  OfRole& own = Mutable(replica.role);
  capacity_.Remove(replica);
  ++own.draining;
  std::erase_if(own.replicas, [instance = replica.instance](const Replica& other) {
    return other.instance == instance;
  });
}

// The census knows only the intent's goal. On a detour, the highest indexes are too many.
bool Fleet::IsSurplus(const Replica& replica) const {
  if (replica.instance == nullptr || replica.instance->is_wanted) {
    return false;
  }
  const bool is_of_intent =
      render::RoleOf(intended_, replica.role).template_hash == replica.template_hash;
  return is_of_intent || replica.index >= Of(replica.role).bounds.replicas;
}

void Fleet::Add(Replica replica) {
  if (IsOld(replica.role, replica.template_hash)) {
    replica.kind = Replica::Kind::kOld;
  } else if (IsSurplus(replica)) {
    replica.kind = Replica::Kind::kSurplus;
  }
  capacity_.Add(replica);
  Mutable(replica.role).replicas.push_back(replica);
}

}  // namespace tandem::plan
