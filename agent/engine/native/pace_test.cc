#include "agent/engine/native/pace.h"

#include <gtest/gtest.h>

namespace tandem::agent {
namespace {

using std::chrono::milliseconds;

TEST(StepsInFlight, AreTwoUnlessManySequencesTakeShortSteps) {
  EXPECT_EQ(StepsInFlight(8, milliseconds(2)), 2);
  EXPECT_EQ(StepsInFlight(256, milliseconds(50)), 2);
  EXPECT_GT(StepsInFlight(256, milliseconds(2)), 10);
}

TEST(StepsInFlight, OutlastARoundBeyondTheStepInHand) {
  for (const size_t sequences : {1, 16, 100, 256}) {
    for (const milliseconds step : {milliseconds(1), milliseconds(3), milliseconds(20)}) {
      const auto queued = static_cast<int>(StepsInFlight(sequences, step)) - 1;
      EXPECT_GT(queued * step, RoundTime(sequences)) << sequences << " " << step.count();
    }
  }
}

TEST(StepsInFlight, StayWithinBoundsWhateverARankReports) {
  EXPECT_EQ(StepsInFlight(256, Duration(1)), kMostStepsInFlight);
  EXPECT_EQ(StepsInFlight(256, Duration(0)), kFewestStepsInFlight);
  EXPECT_EQ(StepsInFlight(256, Duration(-1)), kFewestStepsInFlight);
}

}  // namespace
}  // namespace tandem::agent
