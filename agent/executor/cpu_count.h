#pragma once

#include <optional>
#include <string>

namespace tandem::agent {

inline constexpr const char* kCgroupRoot = "/sys/fs/cgroup";

// The CPUs that this process can keep busy: its affinity, cut to its container's CPU limit. Threads
// beyond the limit would be throttled while the others spin at a barrier for them.
int UsableCpuCount();

// The whole CPUs, at least one, that the cgroup (version 1 or 2) mounted at `root` allows.
std::optional<int> CgroupCpuLimit(const std::string& root);

}  // namespace tandem::agent
