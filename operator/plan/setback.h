#pragma once

#include <optional>
#include <string>
#include <vector>

#include "operator/plan/census.h"
#include "operator/plan/recovery.h"

namespace tandem::plan {

// An instance's failure that is being mended.
struct Setback {
  // Replacing, Recovering or Degraded.
  std::string reason;
  std::string message;
};

// The gravest one of the wanted instances.
std::optional<Setback> WorstSetback(const Census& census, const Observed& observed,
                                    const std::vector<Recovery>& recoveries);

}  // namespace tandem::plan
