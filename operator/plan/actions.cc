#include "operator/plan/actions.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <tuple>
#include <utility>

#include "operator/plan/adapters.h"
#include "operator/plan/census.h"
#include "operator/plan/certificates.h"
#include "operator/plan/chip_faults.h"
#include "operator/plan/drift.h"
#include "operator/plan/losses.h"
#include "operator/plan/review.h"
#include "operator/plan/rollout.h"
#include "operator/plan/surroundings.h"

namespace tandem::plan {
namespace {

using api::Role;
using nlohmann::json;

// A life that is to have all its pods, and what they are made from.
struct Blueprint {
  const render::Rendering* from = nullptr;
  render::Life life;
  // Null if it has no pod yet.
  const Instance* instance = nullptr;
};

// Numbers a new life after every one that still has a pod or a used PodGroup. An unused group is
// that of a life whose first pod is yet to be created, as when a quota refuses it.
class LifeCounter {
 public:
  explicit LifeCounter(const Observed& observed) {
    for (const ObservedPod& pod : observed.pods) {
      Note(pod.place, 1);
    }
    for (const ObservedPodGroup& group : observed.pod_groups) {
      Note(group.place, group.has_run || group.meta.deleting ? 1 : 0);
    }
  }

  [[nodiscard]] render::Life Next(const Birth& birth) const {
    const std::string& template_hash = render::RoleOf(*birth.from, birth.role).template_hash;
    const auto found = next_.find({birth.role, template_hash, birth.index});
    return {birth.role, template_hash, birth.index, found == next_.end() ? 0 : found->second};
  }

 private:
  void Note(const std::optional<render::ParsedName>& place, int step) {
    if (place) {
      int& next = next_[{place->life.role, place->life.template_hash, place->life.index}];
      next = std::max(next, place->life.number + step);
    }
  }

  std::map<std::tuple<Role, std::string_view, int>, int> next_;
};

std::vector<Blueprint> Blueprints(const Intent& intent, const Observed& observed,
                                  const Lives& lives, const Steps& steps) {
  const std::set<const Instance*> retired(steps.retired.begin(), steps.retired.end());
  std::vector<Blueprint> blueprints;
  for (const Role role : api::kRoles) {
    for (const Instance* instance : lives.Of(role).standing) {
      const render::Rendering* from = intent.Find(role, instance->life.template_hash);
      if (from != nullptr && !retired.contains(instance)) {
        blueprints.push_back({from, instance->life, instance});
      }
    }
  }
  const LifeCounter counter(observed);
  for (const Birth& birth : steps.births) {
    blueprints.push_back({birth.from, counter.Next(birth)});
  }
  return blueprints;
}

// Of the renderings, those that some pod is or will be made from stay stored.
void PlanConfigMaps(const Intent& intent, const Observed& observed,
                    const std::vector<Blueprint>& blueprints, Plan& plan) {
  std::set<std::string> in_use;
  const auto ensure = [&](const json& rendered) {
    if (!in_use.insert(kube::MetaOf(rendered).key.name).second) {
      return;
    }
    if (const auto* existing = FindCounterpart(observed.config_maps, rendered)) {
      plan.Mend(kube::kConfigMaps, existing->meta, LabelPatch(rendered, existing->labels));
    } else {
      plan.Create(kube::kConfigMaps, rendered);
    }
  };
  const bool is_stored = intent.to_store.is_null();
  if (is_stored) {
    in_use.insert(intent.stored_name);
  } else if (FindCounterpart(observed.config_maps, intent.to_store) == nullptr) {
    ensure(intent.to_store);
  }
  std::ranges::for_each(intent.rendering.config_maps, ensure);

  std::set<const render::Rendering*> sources;
  for (const Blueprint& blueprint : blueprints) {
    sources.insert(blueprint.from);
    if (blueprint.from != &intent.rendering && blueprint.life.role != Role::kRouter) {
      ensure(render::ConfigMapOf(*blueprint.from, blueprint.life.role));
    }
  }
  // Terminating pods count: they drain with their configuration mounted.
  for (const ObservedPod& pod : observed.pods) {
    in_use.insert(pod.config_maps.begin(), pod.config_maps.end());
    if (pod.place) {
      sources.insert(intent.Find(pod.place->life.role, pod.place->life.template_hash));
    }
  }
  for (const Intent::Earlier& earlier : intent.earlier) {
    // Until the intent is stored, it is derived from the earlier ones.
    if (sources.contains(&earlier.rendering) ||
        (!is_stored && earlier.name != intent.stored_name)) {
      in_use.insert(earlier.name);
    }
  }
  for (const ObservedConfigMap& config_map : observed.config_maps) {
    if (!in_use.contains(config_map.meta.key.name)) {
      plan.Delete(kube::kConfigMaps, config_map.meta);
    }
  }
}

void PlanDeletions(const Census& census, const Lives& lives, const Steps& steps, Plan& plan) {
  PodList doomed = census.strays();
  doomed.insert(doomed.end(), lives.remains.begin(), lives.remains.end());
  for (const Instance* instance : steps.retired) {
    std::ranges::remove_copy(instance->pods, std::back_inserter(doomed), nullptr);
  }
  for (const ObservedPod* pod : doomed) {
    plan.Delete(kube::kPods, pod->meta);
  }
}

// Returns how many it creates.
size_t PlanPodsOf(const Blueprint& blueprint, Plan& plan) {
  const render::Life& life = blueprint.life;
  const render::RoleRendering& role = render::RoleOf(*blueprint.from, life.role);
  const PodList none;
  const PodList& pods = blueprint.instance == nullptr ? none : blueprint.instance->pods;
  size_t created = 0;
  for (int member = 0; member < role.pods_per_replica; ++member) {
    const ObservedPod* pod = member < std::ssize(pods) ? pods[member] : nullptr;
    if (pod == nullptr) {
      plan.Create(kube::kPods, render::MakePod(role, life.index, member, life.number));
      ++created;
    } else if (pod->live()) {
      json labelled;
      labelled["metadata"]["labels"] = render::PodLabels(role, life.index, member, life.number);
      plan.Mend(kube::kPods, pod->meta, LabelPatch(labelled, pod->labels));
    }
  }
  return created;
}

// The agents' configuration, and the stored rendering unless an earlier one has the same pods.
std::vector<std::string> NeedsOf(const Intent& intent, const Blueprint& blueprint) {
  const render::Life& life = blueprint.life;
  std::vector<std::string> needs;
  if (life.role != Role::kRouter) {
    needs.push_back(kube::MetaOf(render::ConfigMapOf(*blueprint.from, life.role)).key.name);
  }
  const auto has_its_pods = [&](const Intent::Earlier& earlier) {
    return render::RoleOf(earlier.rendering, life.role).template_hash == life.template_hash;
  };
  if (std::ranges::none_of(intent.earlier, has_its_pods)) {
    needs.push_back(intent.stored_name);
  }
  return needs;
}

// A PodGroup comes first, since Volcano before 1.12 refuses a pod whose group does not exist.
void PlanPodsAndGroups(const Intent& intent, const Observed& observed,
                       const std::vector<Blueprint>& blueprints, Plan& plan) {
  std::set<render::Life> grouped;
  for (const ObservedPodGroup& group : observed.pod_groups) {
    if (group.place) {
      grouped.insert(group.place->life);
    }
  }
  size_t created = 0;
  for (const Blueprint& blueprint : blueprints) {
    const render::Life& life = blueprint.life;
    const render::RoleRendering& role = render::RoleOf(*blueprint.from, life.role);
    if (created >= kMaxPodsCreatedInAPass || LacksGang(role, observed)) {
      continue;
    }
    const size_t first = plan.actions.size();
    if (!role.pod_group_template.is_null() && !grouped.contains(life)) {
      plan.Create(kube::kPodGroups, render::MakePodGroup(role, life.index, life.number));
    }
    created += PlanPodsOf(blueprint, plan);
    for (Action& action : std::span(plan.actions).subspan(first)) {
      action.needs = NeedsOf(intent, blueprint);
    }
  }
}

void PlanLeftoverGroups(const Observed& observed, const std::vector<Blueprint>& blueprints,
                        Plan& plan) {
  std::set<render::Life> inhabited;
  for (const Blueprint& blueprint : blueprints) {
    inhabited.insert(blueprint.life);
  }
  for (const ObservedPod& pod : observed.pods) {
    if (pod.place) {
      inhabited.insert(pod.place->life);
    }
  }
  for (const ObservedPodGroup& group : observed.pod_groups) {
    if (!group.place || !inhabited.contains(group.place->life)) {
      plan.Delete(kube::kPodGroups, group.meta);
    }
  }
}

void ReviewWhileRolling(const Census& census, const Observed& observed, kube::WallTime now,
                        Plan& plan) {
  const auto is_rolling = [&](Role role) { return !census.Of(role).outgoing.empty(); };
  if (std::ranges::none_of(api::kRoles, is_rolling)) {
    return;
  }
  for (const ObservedPod& pod : observed.pods) {
    if (pod.ready_since) {
      HasCome(*pod.ready_since + kHandoverDelay, now, plan.review_at);
    } else if (pod.LacksNode()) {
      HasCome(pod.created + kPlacementPatience, now, plan.review_at);
    }
  }
}

}  // namespace

bool LacksGang(const render::RoleRendering& role, const Observed& observed) {
  return !role.pod_group_template.is_null() && !observed.serves_pod_groups;
}

Plan PlanActions(const Intent& intent, const Observed& observed,
                 const std::vector<Recovery>& recoveries, kube::WallTime now) {
  const render::Rendering& rendering = intent.rendering;
  const Census census(rendering, observed.pods);
  const Lives lives = SortLives(census, observed, recoveries, now);
  // No old instance makes way for one that cannot be created.
  const bool paused = rendering.rollout.paused || LacksGang(rendering.decode, observed);
  const Steps steps = PlanSteps(intent, lives, paused, now);
  const std::vector<Blueprint> blueprints = Blueprints(intent, observed, lives, steps);

  Plan plan = {.review_at = lives.review_at};
  PlanConfigMaps(intent, observed, blueprints, plan);
  PlanServices(rendering, observed, plan);
  PlanNetworkPolicy(rendering, observed, plan);
  PlanCertificates(rendering, observed, now, plan);
  PlanBudgets(rendering, observed, lives, plan);
  PlanScalers(rendering, observed, census, plan);
  PlanDeletions(census, lives, steps, plan);
  PlanPodsAndGroups(intent, observed, blueprints, plan);
  PlanLeftoverGroups(observed, blueprints, plan);
  PlanChipFaults(observed, plan);
  PlanAdapters(rendering, observed, plan);
  ReviewWhileRolling(census, observed, now, plan);
  return plan;
}

}  // namespace tandem::plan
