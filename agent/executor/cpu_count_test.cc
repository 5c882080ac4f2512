#include "agent/executor/cpu_count.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace tandem::agent {
namespace {

std::optional<int> LimitWith(const std::map<std::string, std::string>& files) {
  const std::string root = testing::TempDir() + "cgroup-" + std::to_string(getpid());
  std::filesystem::create_directories(root + "/cpu");
  for (const auto& [name, content] : files) {
    std::ofstream(std::filesystem::path(root) / name) << content << '\n';
  }
  const std::optional<int> limit = CgroupCpuLimit(root);
  std::filesystem::remove_all(root);
  return limit;
}

TEST(CgroupCpuLimit, RoundsDownToAtLeastOne) {
  EXPECT_EQ(LimitWith({{"cpu.max", "250000 100000"}}), 2);
  EXPECT_EQ(LimitWith({{"cpu.max", "50000 100000"}}), 1);
  EXPECT_EQ(LimitWith({{"cpu/cpu.cfs_quota_us", "400000"}, {"cpu/cpu.cfs_period_us", "100000"}}),
            4);
}

TEST(CgroupCpuLimit, IsAbsentWithoutAQuota) {
  EXPECT_EQ(LimitWith({}), std::nullopt);
  EXPECT_EQ(LimitWith({{"cpu.max", "max 100000"}}), std::nullopt);
  EXPECT_EQ(LimitWith({{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}}),
            std::nullopt);
}

}  // namespace
}  // namespace tandem::agent
