#include "agent/executor/nap.h"

#include <gtest/gtest.h>

namespace tandem::agent {
namespace {

using namespace std::chrono_literals;

TEST(NapTime, LeavesTheRankMostOfItsQueue) {
  EXPECT_EQ(NapTime(6, 1ms), 2ms);
  EXPECT_EQ(NapTime(30, 100us), 1ms);
  EXPECT_EQ(NapTime(32, 5ms), kLongestNap);
}

TEST(NapTime, IsZeroForFewStepsOrLongOnes) {
  EXPECT_EQ(NapTime(5, 1ms), 0ms);
  EXPECT_EQ(NapTime(32, kLongestNap), 0ms);
}

TEST(NapTime, IsZeroForWhatOnlyABrokenRankReports) {
  EXPECT_EQ(NapTime(-1, 1ms), 0ms);
  EXPECT_EQ(NapTime(32, 0ms), 0ms);
  EXPECT_EQ(NapTime(32, Duration::min()), 0ms);
  EXPECT_EQ(NapTime(32, Duration::max()), 0ms);
}

}  // namespace
}  // namespace tandem::agent
