#include "operator/api/layout.h"

#include <fmt/format.h>

#include <algorithm>

#include "operator/api/engine.h"

namespace tandem::api {

std::string LayoutTask::Origin() const {
  if (request.degrees) {
    return "";
  }
  const std::string& tier = context.profile.tier;
  return tier.empty() ? "in the scene, " : fmt::format("in the {} tier, ", tier);
}

int LayoutTask::DefaultRanksPerPod() const {
  return defaults.ranks_per_pod.value_or(std::max(context.scene.devices.per_node, 1));
}

void LayoutTask::CheckPods(const Layout& layout) const {
  const int per_node = context.scene.devices.per_node;
  if (per_node > 0 && layout.ranks_per_pod > per_node) {
    fields.Fail("ranksPerPod",
                fmt::format("{0} ranks need {0} devices, but a node of the scene {1} has {2}; "
                            "set it to {2} and raise podsPerReplica",
                            layout.ranks_per_pod, context.scene.name, per_node));
  }
  if (context.replicas * layout.pods > kMaxPodsInRole) {
    fields.Fail("replicas",
                fmt::format("replicas {} x podsPerReplica {} = {} pods, and a role has at most "
                            "{}; set it to {} or less",
                            context.replicas, layout.pods, context.replicas * layout.pods,
                            kMaxPodsInRole, kMaxPodsInRole / layout.pods));
  }
}

Layout ResolveLayout(const LayoutRequest& request, const LayoutContext& context, Fields& fields,
                     FieldErrors& notes) {
  const RoleDefaults& defaults = context.profile.Of(context.role);
  const auto& degrees = request.degrees ? request.degrees : defaults.layout.degrees;
  const LayoutTask task = {request, defaults.layout, degrees.value_or(Degrees()),
                           context, fields,          notes};
  if (!degrees) {
    fields.Fail("parallelism", fmt::format("is required, since the family {} has no default; for "
                                           "example {{tp: {}}}",
                                           context.profile.family, task.DefaultRanksPerPod()));
    return {};
  }
  const Layout layout = RulesOf(context.scene.engine).complete_layout(task);
  const std::vector<int>& usual = defaults.usual_pods;
  if (!usual.empty() && std::ranges::find(usual, layout.pods) == usual.end()) {
    notes.push_back({fields.PathOf("podsPerReplica"),
                     fmt::format("the scene's settings are meant for {} pods, not {}; make sure "
                                 "that the model fits",
                                 fmt::join(usual, " or "), layout.pods)});
  }
  return layout;
}

}  // namespace tandem::api
