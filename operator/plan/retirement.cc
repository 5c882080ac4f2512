#include "operator/plan/retirement.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace tandem::plan {
namespace {

using api::Role;
using Kind = Replica::Kind;

// So that a serving pod's one crash is not taken for a broken template.
constexpr int kRestartsInACrashLoop = 3;
constexpr std::chrono::minutes kLongestLifeInACrashLoop{10};

bool IsBroken(const ObservedPod& pod) {
  if (pod.report && pod.report->state == api::AgentState::kFailed) {
    return true;
  }
  if (!pod.problem || pod.LacksNode()) {
    return false;
  }
  const bool loops = pod.agent_exit && pod.agent_restarts >= kRestartsInACrashLoop &&
                     pod.agent_exit->time - pod.agent_exit->started < kLongestLifeInACrashLoop;
  return loops || !pod.agent_started || pod.problem->reason == Reason::kModelUnavailable;
}

bool IsNewAndReady(const Replica& replica) {
  return replica.kind == Kind::kNew && replica.ready;
}

bool KeepsFloor(const Capacity::Serving& before, const Capacity::Serving& after, int floor) {
  return after.ready >= std::min(before.ready, floor) &&
         after.available >= std::min(before.available, floor) &&
         after.expected >= std::min(before.expected, floor);
}

class Retirer {
 public:
  Retirer(const Lives& lives, Fleet& fleet) : lives_(lives), fleet_(fleet) {
    for (const Role role : api::kRoles) {
      Rank(role);
    }
  }

  // Null if none of the role's can go.
  const Instance* RetireOne(Role role) {
    std::vector<Candidate>& candidates = candidates_[role];
    const auto next = std::ranges::find_if(
        candidates, [&](const Candidate& candidate) { return MayGo(candidate); });
    if (next == candidates.end()) {
      return nullptr;
    }
    const Instance* instance = next->replica.instance;
    fleet_.Retire(next->replica);
    candidates.erase(next);
    return instance;
  }

 private:
  struct Candidate {
    Replica replica;
    std::pair<int, int> worth;
  };

  // Worst first.
  void Rank(Role role) {
    std::map<std::string_view, std::pair<int, int>> worth;
    for (const Replica& replica : fleet_.Of(role).replicas) {
      if (replica.kind == Kind::kNew || replica.instance == nullptr) {
        continue;
      }
      if (!worth.contains(replica.template_hash)) {
        worth[replica.template_hash] = fleet_.Worth(role, replica.revision, replica.template_hash);
      }
      candidates_[role].push_back({replica, worth[replica.template_hash]});
    }
    std::ranges::sort(candidates_[role], std::less(), [](const Candidate& candidate) {
      const Replica& replica = candidate.replica;
      return std::tuple(replica.ready, replica.kind == Kind::kSurplus, candidate.worth.first,
                        replica.revision, candidate.worth.second, replica.template_hash,
                        -replica.index);
    });
  }

  [[nodiscard]] bool MayGo(const Candidate& candidate) const {
    const Replica& replica = candidate.replica;
    if (replica.kind == Kind::kOld && IsKept(replica)) {
      return false;
    }
    if (!replica.ready && IsNotWorthWaitingFor(candidate)) {
      return true;
    }
    const Role role = replica.role;
    Capacity without = fleet_.capacity();
    without.Remove(replica);
    const Capacity::Serving before = fleet_.capacity().ServingOf(role);
    const Capacity::Serving after = without.ServingOf(role);
    if (!KeepsFloor(before, after, fleet_.Of(role).bounds.floor)) {
      return false;
    }
    if (role == Role::kRouter || fleet_.AcceptsOutage(role)) {
      return true;
    }
    const Role partner = PartnerOf(role);
    return KeepsFloor(fleet_.capacity().ServingOf(partner), without.ServingOf(partner),
                      fleet_.Of(partner).bounds.floor) &&
           (after.ready == before.ready || replica.kind == Kind::kSurplus || !IsAhead(role));
  }

  [[nodiscard]] bool IsKept(const Replica& replica) const {
    const Capacity& capacity = fleet_.capacity();
    return capacity.Total(replica.role).old <= fleet_.Of(replica.role).kept ||
           (capacity.Of(replica.role, replica.revision).all == 1 &&
            fleet_.KeepsPartners(replica.role, replica.revision));
  }

  // An old instance that is merely down may be all that can serve again. Only one of a template
  // that does not work gives up its devices whatever the bounds.
  [[nodiscard]] bool IsNotWorthWaitingFor(const Candidate& candidate) const {
    const Replica& replica = candidate.replica;
    if (replica.kind == Kind::kSurplus) {
      return true;
    }
    // What stands in for a lost instance would only be created again.
    const bool stands_in = std::ranges::any_of(
        lives_.Of(replica.role).lost,
        [&](const Instance* lost) { return lost->life.template_hash == replica.template_hash; });
    const bool template_works = candidate.worth.second > 0;
    if (template_works || stands_in || replica.role == Role::kRouter) {
      return false;
    }
    // A later life may just be waiting for the devices of the one before.
    const Instance& instance = *replica.instance;
    return instance.AnyPod(IsBroken) || (instance.life.number == 0 && instance.LacksNode()) ||
           (replica.stranded && (NewOnesHaveHalfTheRoom(replica.role) ||
                                 IsShutOut(Role::kPrefill) || IsShutOut(Role::kDecode)));
  }

  // Whether new partners are ready for the role, which has no room for its first new instance.
  [[nodiscard]] bool IsShutOut(Role role) const {
    return std::ranges::any_of(fleet_.Of(PartnerOf(role)).replicas, IsNewAndReady) &&
           std::ranges::count(fleet_.Of(role).replicas, Kind::kNew, &Replica::kind) == 0 &&
           !fleet_.HasRoom(role);
  }

  // Then neither revision can get a pair until the old one gives way.
  [[nodiscard]] bool NewOnesHaveHalfTheRoom(Role role) const {
    const auto is_new_and_stranded = [](const Replica& replica) {
      return replica.kind == Kind::kNew && replica.stranded;
    };
    return std::ranges::any_of(fleet_.Of(role).replicas, IsNewAndReady) &&
           std::ranges::any_of(fleet_.Of(PartnerOf(role)).replicas, is_new_and_stranded);
  }

  // Whether the role has a smaller share of its instances left to replace than its partner would
  // have after its own next step. A revision's last instance is no step: it goes with its partners.
  [[nodiscard]] bool IsAhead(Role role) const {
    const Fleet::OfRole& own = fleet_.Of(role);
    const Role partner = PartnerOf(role);
    const Fleet::OfRole& other = fleet_.Of(partner);
    const int own_span = own.bounds.replicas - own.kept;
    const int other_span = other.bounds.replicas - other.kept;
    const bool is_scaling_down = std::ssize(own.replicas) > own.bounds.ceiling;
    if (fleet_.paused() || is_scaling_down || own_span <= 0 || other_span <= 0) {
      return false;
    }
    int other_left = -other.kept;
    for (const auto& entry : fleet_.capacity().Revisions(partner)) {
      other_left += std::max(entry.second.old - 1, 0);
    }
    const int own_left = fleet_.capacity().Total(role).old - own.kept;
    return own_left * other_span <= std::min(other_left, other_span - 1) * own_span;
  }

  const Lives& lives_;
  Fleet& fleet_;
  std::map<Role, std::vector<Candidate>> candidates_;
};

}  // namespace

std::vector<const Instance*> RetireWhatCanGo(const Lives& lives, Fleet& fleet) {
  Retirer retirer(lives, fleet);
  std::vector<const Instance*> retired;
  // The roles take turns, since each step of one may allow a step of the other.
  size_t before = 0;
  do {
    before = retired.size();
    for (const Role role : api::kRoles) {
      if (const Instance* instance = retirer.RetireOne(role)) {
        retired.push_back(instance);
      }
    }
  } while (retired.size() > before);
  return retired;
}

}  // namespace tandem::plan
