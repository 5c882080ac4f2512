#pragma once

#include <vector>

#include "operator/plan/fleet.h"

namespace tandem::plan {

// Takes out of the fleet the old and surplus instances that can go now, and returns them.
std::vector<const Instance*> RetireWhatCanGo(const Lives& lives, Fleet& fleet);

}  // namespace tandem::plan
