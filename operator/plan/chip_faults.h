#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "common/result.h"
#include "operator/plan/action.h"
#include "operator/plan/observed.h"

// Passes the faults that Ascend's device plugin reports for a node on to the agents there. Each
// agent picks out its own chips, and acts by the level.
namespace tandem::plan {

// Several for each chip of the largest node.
inline constexpr size_t kMaxChipFaults = 128;

// The value of api::kChipFaultsAnnotation for the plugin's DeviceInfoCfg: a JSON array of
// {code, device, handling, type} in order of device, or "" if there is no fault. The same faults
// always give the same text. An entry that names no chip is left out.
Result<std::string> SummarizeChipFaults(std::string_view device_info);

// Call it after whatever else changes pods.
void PlanChipFaults(const Observed& observed, Plan& plan);

}  // namespace tandem::plan
