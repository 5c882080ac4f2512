#pragma once

#include <string>
#include <vector>

#include "operator/api/types.h"

// The rules for dividing an instance's ranks.
namespace tandem::api {

struct BrokenRule {
  // The key in `parallelism` that is most likely at fault.
  std::string key;
  // The arithmetic, then the nearest valid values.
  std::string message;
};

// dp x cp x tp x pp.
int RanksNeeded(const Parallelism& parallelism);

// Such as "dp 2 x cp 1 x tp 8 = 16".
std::string ShowRanksNeeded(const Parallelism& parallelism);

// Every rule but that the pods have RanksNeeded ranks.
std::vector<BrokenRule> BrokenRules(const Layout& layout, Role role);

// The valid `parallelism` for the layout's pods that is nearest to its own, as YAML.
std::string NearestParallelism(const Layout& layout, Role role);

}  // namespace tandem::api
