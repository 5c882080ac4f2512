#include "operator/plan/capacity.h"

namespace tandem::plan {

using api::Role;

Role PartnerOf(Role role) {
  return role == Role::kPrefill ? Role::kDecode : Role::kPrefill;
}

Capacity::Tally Capacity::Of(Role role, std::string_view revision) const {
  const auto found = Revisions(role).find(revision);
  return found == Revisions(role).end() ? Tally() : found->second;
}

Capacity::Tally Capacity::Total(Role role) const {
  Tally total;
  for (const auto& [revision, tally] : Revisions(role)) {
    total.all += tally.all;
    total.old += tally.old;
    total.ready += tally.ready;
    total.settled += tally.settled;
    total.new_settled += tally.new_settled;
  }
  return total;
}

Capacity::Serving Capacity::ServingOf(Role role) const {
  Serving serving;
  for (const auto& [revision, own] : Revisions(role)) {
    const Tally partners =
        role != Role::kRouter && needs_partners_ ? Of(PartnerOf(role), revision) : own;
    serving.ready += partners.ready > 0 ? own.ready : 0;
    serving.available += partners.settled > 0 ? own.settled : 0;
    serving.new_available += partners.settled > 0 ? own.new_settled : 0;
    serving.expected += partners.all > 0 || revision == new_revision_ ? own.old : 0;
  }
  serving.expected += serving.new_available;
  return serving;
}

void Capacity::Count(const Replica& replica, int step) {
  auto& revisions = tallies_.at(static_cast<size_t>(replica.role));
  Tally& tally = revisions[replica.revision];
  const bool is_old = replica.kind == Replica::Kind::kOld;
  tally.all += step;
  tally.old += is_old ? step : 0;
  tally.ready += replica.ready ? step : 0;
  tally.settled += replica.settled ? step : 0;
  tally.new_settled += replica.settled && !is_old ? step : 0;
  if (tally.all == 0) {
    revisions.erase(replica.revision);
  }
}

}  // namespace tandem::plan
