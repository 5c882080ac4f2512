#include "operator/cli/rollout_notes.h"

#include <fmt/core.h>

#include "operator/plan/bounds.h"
#include "operator/render/render.h"

namespace tandem::cli {

void NoteRollout(const api::PDDeployment& deployment, api::FieldErrors& notes) {
  if (deployment.spec.rollout.paused) {
    notes.push_back({"spec.rollout.paused", "no edit replaces a pod until this is false"});
    return;
  }
  const render::Rendering rendering = render::Render(deployment, {});
  for (const api::Role role : api::kEngineRoles) {
    const plan::Bounds bounds = plan::BoundsOf(rendering, role);
    if (bounds.replicas == 0) {
      continue;
    }
    if (bounds.partition == bounds.replicas) {
      notes.push_back({"spec.rollout.partition",
                       fmt::format("keeps all of {}, so no edit reaches it until this is below {}",
                                   api::RoleName(role), bounds.replicas)});
    } else if (bounds.floor == 0 && bounds.partition == 0) {
      notes.push_back(
          {"spec.rollout", fmt::format("lets an edit take all of {} down at once; to keep serving, "
                                       "allow a surge with maxUnavailable 0, or add replicas",
                                       api::RoleName(role))});
    }
  }
}

}  // namespace tandem::cli
