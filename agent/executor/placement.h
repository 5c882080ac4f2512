#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "common/result.h"
#include "proto/config.pb.h"

namespace tandem::agent {

using Environment = std::map<std::string, std::string>;

// A rank's whole life, on the descriptors of its segment and links, which it comes to own.
using RankMain = std::function<Status(int segment, const std::vector<int>& links)>;

// What one rank gets of its pod.
struct Placement {
  uint32_t threads = 1;
  // Its entry in the device variable. Ranks with the same one share a device; on CPUs it is empty.
  std::string device;
  // To set on top of the pod's.
  Environment environment;
  // If set, the rank is a thread of this process, and setting its environment is up to the caller.
  RankMain in_process;
};

// Divides a pod's CPUs and devices among its ranks, the first of which is `first_rank`.
Result<std::vector<Placement>> PlaceRanks(const v1::NativeConfig& config, uint32_t first_rank,
                                          uint32_t cpus, const Environment& pod_environment);

Environment OwnEnvironment();

}  // namespace tandem::agent
