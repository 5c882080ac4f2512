#include "agent/executor/cpu_count.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>

namespace tandem::agent {

int UsableCpuCount() {
  cpu_set_t allowed;
  const int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  return std::min(count, CgroupCpuLimit(kCgroupRoot).value_or(count));
}

std::optional<int> CgroupCpuLimit(const std::string& root) {
  // With no limit, version 2 says "max", which reads as zero here, and version 1 says -1.
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream version2(root + "/cpu.max"); version2) {
    version2 >> quota >> period;
  } else {
    std::ifstream(root + "/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream(root + "/cpu/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) {
    return std::nullopt;
  }
  return std::max<int64_t>(1, quota / period);
}

}  // namespace tandem::agent
