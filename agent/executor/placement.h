#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/result.h"
#include "proto/config.pb.h"

namespace tandem::agent {

using Environment = std::map<std::string, std::string>;

// What one rank gets of its pod.
struct Placement {
  uint32_t threads = 1;
  // Its entry in the device variable. Ranks with the same one share a device; on CPUs it is empty.
  std::string device;
  // To set on top of the pod's.
  Environment environment;
};

// Divides a pod's CPUs and devices among its ranks, the first of which is `first_rank`.
Result<std::vector<Placement>> PlaceRanks(const v1::NativeConfig& config, uint32_t first_rank,
                                          uint32_t cpus, const Environment& pod_environment);

Environment OwnEnvironment();

}  // namespace tandem::agent
