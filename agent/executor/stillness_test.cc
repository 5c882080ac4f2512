#include "agent/executor/stillness.h"

#include <gtest/gtest.h>

namespace tandem::agent {
namespace {

using namespace std::chrono_literals;

TEST(Stillness, CountsFromTheLastChange) {
  Stillness stillness;
  const TimePoint start = Now();
  EXPECT_EQ(stillness.Observe(0, start), 0ms);
  EXPECT_EQ(stillness.Observe(0, start + 200ms), 200ms);
  EXPECT_EQ(stillness.Observe(1, start + 400ms), 0ms);
  EXPECT_EQ(stillness.Observe(1, start + 700ms), 300ms);
}

TEST(Stillness, DoesNotCountAPauseOfTheObserver) {
  Stillness stillness;
  const TimePoint start = Now();
  stillness.Observe(5, start);
  EXPECT_EQ(stillness.Observe(5, start + 1h), Stillness::kLongestGap);
}

}  // namespace
}  // namespace tandem::agent
