#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "operator/kube/timestamp.h"

namespace tandem::plan {

enum class RecoveryState {
  // It has failed, and gets new pods at `replace_at`.
  kWaiting,
  // `pod_uids` are to be deleted, and the next life is yet to begin.
  kReplacing,
  // Only the count is left to forget.
  kReplaced,
  // It has failed with its replacements used up.
  kHeld,
};

// An entry of status.recoveries: an instance that its agents could not bring back.
struct Recovery {
  std::string instance;
  RecoveryState state = RecoveryState::kReplaced;
  int replacements = 0;
  // Why it last failed.
  std::string message;
  // Set while it is waiting or held.
  std::optional<kube::WallTime> failed_at;
  std::optional<kube::WallTime> replace_at;
  // The pods that failed. Later pods may have the same names.
  std::vector<std::string> pod_uids;
};

// `status` is a PDDeployment's.
std::vector<Recovery> ReadRecoveries(const nlohmann::json& status);

nlohmann::json ToJson(const std::vector<Recovery>& recoveries);

}  // namespace tandem::plan
