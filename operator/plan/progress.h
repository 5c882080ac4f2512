#pragma once

#include <optional>
#include <string>
#include <vector>

#include "operator/kube/timestamp.h"
#include "operator/plan/census.h"
#include "operator/plan/intent.h"
#include "operator/plan/observed.h"

namespace tandem::plan {

// How far a deployment has come towards its intent.
struct Progress {
  // What is still to happen. Empty once all is as the spec asks.
  std::vector<std::string> outstanding;
  // Whether instances of an earlier rendering are left.
  bool has_old = false;
  bool has_services = false;
  // When it counts as stalled, unless something happens first.
  kube::WallTime deadline;
};

Progress MeasureProgress(const Intent& intent, const Observed& observed, const Census& census,
                         kube::WallTime now);

}  // namespace tandem::plan
