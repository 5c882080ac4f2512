#include "operator/plan/rollout.h"

#include <algorithm>
#include <iterator>
#include <tuple>

#include "operator/render/labels.h"

namespace tandem::plan {
namespace {

using api::Role;

// Tells which instances could take requests by some time: all but routers need a partner of its
// revision.
class ServingTest {
 public:
  ServingTest(const Census& census, Role role, kube::WallTime time)
      : needs_partner_(role != Role::kRouter),
        time_(time),
        revisions_(census.ServingRevisions(time)) {}

  bool operator()(const Instance& instance) const {
    return instance.ReadyBy(time_) &&
           (!needs_partner_ || revisions_.contains(instance.Label(render::kRevisionLabel)));
  }

 private:
  bool needs_partner_;
  kube::WallTime time_;
  std::set<std::string_view> revisions_;
};

bool AwaitsRoom(const Census& census) {
  const auto has_no_node = [](const ObservedPod* pod) { return pod == nullptr || !pod->scheduled; };
  return std::ranges::any_of(api::kRoles, [&](Role role) {
    return std::ranges::any_of(census.Of(role).wanted, [&](const Instance& instance) {
      return std::ranges::any_of(instance.pods, has_no_node);
    });
  });
}

void RetireFromRole(const render::Rendering& rendering, const Census& census, Role role,
                    kube::WallTime now, PodList& retired) {
  const RoleCensus& pods = census.Of(role);
  const ServingTest serves(census, role, kube::WallTime::max());
  const ServingTest has_taken_over(census, role, now - kHandoverDelay);

  // Best first. Prefill and decode rank revisions alike, so that what they keep can pair up.
  std::vector<Instance> outgoing = pods.outgoing;
  std::ranges::stable_sort(outgoing, std::greater(), [&](const Instance& instance) {
    const std::string_view revision = instance.Label(render::kRevisionLabel);
    return std::tuple(has_taken_over(instance), serves(instance), revision == rendering.revision,
                      revision);
  });

  auto places = std::ssize(pods.wanted) - std::ranges::count_if(pods.wanted, has_taken_over);
  const bool awaits_room = AwaitsRoom(census);
  const std::string& template_hash = render::RoleOf(rendering, role).template_hash;
  for (const Instance& instance : outgoing) {
    // An old instance that is down may recover while the new ones never start, so it stays unless
    // they need its room. One that was merely scaled away is no better a hope than those wanted,
    // and one that has lost a pod is none at all.
    const bool scaled_away = instance.Label(render::kTemplateHashLabel) == template_hash;
    if (places > 0 && instance.IsWhole() && (serves(instance) || !(awaits_room || scaled_away))) {
      --places;
    } else {
      std::ranges::remove_copy(instance.pods, std::back_inserter(retired), nullptr);
    }
  }
}

}  // namespace

PodList PodsToRetire(const render::Rendering& rendering, const Census& census, kube::WallTime now) {
  PodList retired = census.strays();
  for (const Role role : api::kRoles) {
    RetireFromRole(rendering, census, role, now, retired);
  }
  return retired;
}

}  // namespace tandem::plan
