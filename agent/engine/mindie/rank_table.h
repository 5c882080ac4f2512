#pragma once

#include <string>

#include "common/result.h"
#include "proto/pods.pb.h"

namespace tandem::agent::mindie {

// Whether the pod's annotation has all that a rank table and a role need.
Status CheckChips(const v1::PodInventory& pod, bool super_pods);

// hccl.json, of version 1.2 for super pods and 1.0 otherwise.
std::string FormatRankTable(const v1::Roster& roster, bool super_pods);

}  // namespace tandem::agent::mindie
