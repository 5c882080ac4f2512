#pragma once

#include <string>
#include <string_view>

#include "operator/api/types.h"

namespace tandem::cli {

// "1 pod", "2 pods".
std::string Count(int number, std::string_view noun);

// "device", or "rank" on CPUs.
std::string_view UnitOf(const api::Spec& spec);

// Gives each role that leaves its count to a PDScaler the count that it has now.
void KeepScaledCounts(const api::Spec& running, api::Spec& edited);

// What applying `edited` does to `running`, which is taken to be settled.
std::string DescribeEdit(const api::PDDeployment& running, const api::PDDeployment& edited);

}  // namespace tandem::cli
