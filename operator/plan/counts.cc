#include "operator/plan/counts.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "operator/render/labels.h"

namespace tandem::plan {
namespace {

int RanksOf(const Instance& instance, const Observed& observed) {
  int ranks = 0;
  for (const ObservedPod* pod : instance.pods) {
    ranks += pod != nullptr && pod->live() ? observed.RanksOf(*pod) : 0;
  }
  return ranks;
}

int ReadyRanksOf(const Instance& instance, const Observed& observed) {
  const int ranks = instance.Serves() ? RanksOf(instance, observed) : 0;
  const AgentReport* trouble = instance.Trouble();
  return trouble == nullptr ? ranks : std::min(ranks, trouble->ready_ranks);
}

}  // namespace

nlohmann::json RoleCounts(api::Role role, const Census& census, const Observed& observed) {
  const RoleCensus& of_role = census.Of(role);
  const std::vector<const Instance*> all = of_role.Present();
  const auto updated = std::ranges::count_if(of_role.wanted, &Instance::Exists);
  nlohmann::json counts = {{"desiredReplicas", of_role.wanted.size()},
                           {"replicas", of_role.CountExisting()},
                           {"readyReplicas", std::ranges::count_if(all, &Instance::Serves)},
                           {"updatedReplicas", updated}};
  if (role == api::Role::kRouter) {
    return counts;
  }
  int ranks = 0;
  int ready_ranks = 0;
  for (const Instance* instance : all) {
    ranks += RanksOf(*instance, observed);
    ready_ranks += ReadyRanksOf(*instance, observed);
  }
  counts["ranks"] = ranks;
  counts["readyRanks"] = ready_ranks;
  return counts;
}

bool CanServe(const Census& census) {
  std::set<std::string_view> prefill_revisions;
  for (const Instance* prefill : census.Of(api::Role::kPrefill).Present()) {
    if (prefill->Serves()) {
      prefill_revisions.insert(prefill->Label(render::kRevisionLabel));
    }
  }
  const auto has_partner = [&](const Instance* decode) {
    return decode->Serves() && prefill_revisions.contains(decode->Label(render::kRevisionLabel));
  };
  return std::ranges::any_of(census.Of(api::Role::kRouter).Present(), &Instance::Serves) &&
         std::ranges::any_of(census.Of(api::Role::kDecode).Present(), has_partner);
}

}  // namespace tandem::plan
