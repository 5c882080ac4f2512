#pragma once

#include <vector>

#include "operator/kube/timestamp.h"
#include "operator/plan/fleet.h"
#include "operator/plan/intent.h"
#include "operator/plan/losses.h"

// Scaling, rollouts and the replacement of lost instances are one decision: which instances to
// retire and to create, given those that stand. It keeps no record of earlier steps.
namespace tandem::plan {

struct Birth {
  // Points into the intent.
  const render::Rendering* from = nullptr;
  api::Role role = api::Role::kPrefill;
  int index = 0;
};

struct Steps {
  std::vector<const Instance*> retired;
  // The roles take turns, so that when quota or nodes run out each has some instances.
  std::vector<Birth> births;
};

Steps PlanSteps(const Intent& intent, const Lives& lives, bool paused, kube::WallTime now);

}  // namespace tandem::plan
