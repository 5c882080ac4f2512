#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "operator/kube/timestamp.h"

namespace tandem::plan {

struct Condition {
  bool holds = false;
  std::string reason;
  std::string message;
};

// The entry of `status.conditions` with this type, or null.
const nlohmann::json& FindCondition(const nlohmann::json& status, std::string_view type);

// Its lastTransitionTime is the one in `previous_status`, unless True and False have swapped.
nlohmann::json ConditionEntry(std::string_view type, const Condition& condition, int64_t generation,
                              const nlohmann::json& previous_status, kube::WallTime now);

}  // namespace tandem::plan
