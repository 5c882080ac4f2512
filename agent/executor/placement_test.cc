#include "agent/executor/placement.h"

#include <gmock/gmock.h>

namespace tandem::agent {
namespace {

class PlacementTest : public testing::Test {
 protected:
  PlacementTest() { config_.set_ranks_per_pod(2); }

  Placement Second(uint32_t cpus, const Environment& pod = {}) {
    return PlaceRanks(config_, 4, cpus, pod)->at(1);
  }

  v1::NativeConfig config_;
};

TEST_F(PlacementTest, DividesTheCpusAndNeverExceedsThem) {
  EXPECT_EQ(Second(9).threads, 4);
  EXPECT_EQ(Second(9).environment.at("OMP_NUM_THREADS"), "4");
  EXPECT_EQ(Second(1).threads, 1);
  config_.set_threads(3);
  EXPECT_EQ(Second(9).threads, 3);
  EXPECT_EQ(Second(4).threads, 2);
}

TEST_F(PlacementTest, LeavesTheUsersThreadSettings) {
  EXPECT_FALSE(Second(8, {{"OMP_NUM_THREADS", "1"}}).environment.contains("OMP_NUM_THREADS"));
}

TEST_F(PlacementTest, BindsARankToItsDeviceInThePodNotInTheInstance) {
  config_.set_device_variable("VISIBLE");
  EXPECT_EQ(Second(2).environment.at("VISIBLE"), "1");
  EXPECT_EQ(Second(2).environment.at("TANDEM_RANK"), "5");
  EXPECT_EQ(Second(2, {{"VISIBLE", "GPU-a, GPU-b,GPU-c"}}).environment.at("VISIBLE"), "GPU-b");
}

TEST_F(PlacementTest, RefusesAPodWithTooFewDevices) {
  config_.set_device_variable("VISIBLE");
  EXPECT_EQ(PlaceRanks(config_, 0, 2, {{"VISIBLE", "7"}}).error().message,
            "VISIBLE is \"7\", so the pod has 1 of the 2 devices that its ranks need");
}

}  // namespace
}  // namespace tandem::agent
