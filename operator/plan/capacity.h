#pragma once

#include <array>
#include <map>
#include <string_view>

#include "operator/api/types.h"
#include "operator/plan/census.h"

namespace tandem::plan {

// The role that prefill or decode cannot serve without.
api::Role PartnerOf(api::Role role);

// What a rollout knows of an instance that stands, or that it is about to create.
struct Replica {
  enum class Kind {
    kNew,
    // New too, but more than the role's count.
    kSurplus,
    kOld,
  };

  // Null if it is yet to be created.
  const Instance* instance = nullptr;
  api::Role role = api::Role::kPrefill;
  Kind kind = Kind::kNew;
  std::string_view revision;
  std::string_view template_hash;
  int index = 0;
  bool ready = false;
  // Ready for long enough that traffic reaches it.
  bool settled = false;
  // It has long had a pod without a node.
  bool stranded = false;
};

// Counts instances that can serve, which takes a partner of the same revision.
class Capacity {
 public:
  // One role's instances of one revision.
  struct Tally {
    int all = 0;
    int old = 0;
    int ready = 0;
    int settled = 0;
    int new_settled = 0;
  };

  // The instances of one role that have a partner as good as themselves.
  struct Serving {
    int ready = 0;
    int available = 0;
    int new_available = 0;
    // Those, and the old ones however they are: one that is down may yet recover, while new ones
    // may never start.
    int expected = 0;
  };

  // While one role is scaled to zero, the other's instances count without a partner.
  Capacity(std::string_view new_revision, bool needs_partners)
      : new_revision_(new_revision), needs_partners_(needs_partners) {}

  void Add(const Replica& replica) { Count(replica, 1); }
  void Remove(const Replica& replica) { Count(replica, -1); }

  [[nodiscard]] Tally Of(api::Role role, std::string_view revision) const;
  [[nodiscard]] Tally Total(api::Role role) const;
  [[nodiscard]] Serving ServingOf(api::Role role) const;

  // Only those that the role has instances of.
  [[nodiscard]] const std::map<std::string_view, Tally>& Revisions(api::Role role) const {
    return tallies_.at(static_cast<size_t>(role));
  }

 private:
  void Count(const Replica& replica, int step);

  std::string_view new_revision_;
  bool needs_partners_;
  std::array<std::map<std::string_view, Tally>, api::kRoles.size()> tallies_;
};

}  // namespace tandem::plan
