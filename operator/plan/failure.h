#pragma once

#include <cstddef>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "operator/kube/timestamp.h"

namespace tandem::plan {

inline constexpr size_t kMaxFailureMessageBytes = 500;

// An entry of status.failures.
struct Failure {
  // What the instance's leader calls it, and what the pod's own record does. Either may be empty.
  std::string leader_id;
  std::string pod_id;
  // To the second.
  kube::WallTime time;
  std::string instance;
  std::string pod;
  // Empty if the pod was gone when we heard.
  std::string node;
  // The first that is blamed; if a whole pod failed, its first. A router has none.
  std::optional<int> rank;
  std::string reason;
  std::string message;
  std::optional<int> exit_code;
  std::vector<std::string> last_lines;
  std::optional<int64_t> recovery_milliseconds;
  // Whether it began a series of the instance's failures that is not over.
  bool first = false;
};

// `status` is a PDDeployment's.
std::vector<Failure> ReadFailures(const nlohmann::json& status);

nlohmann::json ToJson(const Failure& failure);

// "rank 1 in pod P on node N: Exited, exit code 1", or for a router "pod P on ...".
std::string Describe(const Failure& failure);

}  // namespace tandem::plan
