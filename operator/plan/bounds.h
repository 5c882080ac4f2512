#pragma once

#include "operator/api/types.h"
#include "operator/render/render.h"

namespace tandem::plan {

// spec.rollout in numbers of one role's instances.
struct Bounds {
  int replicas = 0;
  // No instance is created while the role has this many.
  int ceiling = 0;
  // None is retired that would leave fewer available.
  int floor = 0;
  // How many keep their old pods.
  int partition = 0;
};

Bounds BoundsOf(const render::Rendering& rendering, api::Role role);

}  // namespace tandem::plan
