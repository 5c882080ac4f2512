#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::plan {

// Why a deployment is not getting ready. When there are several, status shows the first listed.
enum class Reason {
  kNameConflict,
  kQuotaExceeded,
  kGangUnavailable,
  kCreateRefused,
  kUpdateRefused,
  kInstanceHeld,
  kModelUnavailable,
  kDevicesUnknown,
  kImagePullFailed,
  kMissingSecret,
  kContainerFailed,
  kPodFailed,
  kUnschedulable,
  kPodStuck,
  kScalerUnavailable,
};

// "NameConflict" and so on.
std::string_view ReasonName(Reason reason);

struct Problem {
  Reason reason = Reason::kPodStuck;
  std::string message;
  // Whether the agent gave up, which all of an instance's agents do when one pod is late or
  // has a bad model.
  bool may_be_anothers = false;
  // Whether it is the exit of a container that runs again.
  bool may_be_over = false;

  bool operator==(const Problem&) const = default;
};

// How a container ended, now or else the time before. Null if it never has.
const nlohmann::json& LatestExit(const nlohmann::json& container_status);

// What keeps a pod that is not ready from becoming so. The answer stays the same as a container
// goes round from running to terminated to waiting.
std::optional<Problem> DiagnosePod(const nlohmann::json& pod);

// The same from a pod's Warning events, where alone the kubelet reports volumes and networking.
std::optional<Problem> DiagnoseWarnings(const std::vector<nlohmann::json>& events);

}  // namespace tandem::plan
