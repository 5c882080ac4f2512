#include "operator/cli/local/budget.h"

#include <gtest/gtest.h>

namespace tandem::cli {
namespace {

using Health = ReplacementBudget::Health;
using Verdict = ReplacementBudget::Verdict;
using std::chrono::seconds;

TimePoint Second(int count) {
  return TimePoint(seconds(count));
}

TEST(RestartDelay, DoublesUpToALimit) {
  EXPECT_EQ(RestartDelay(0), seconds(0));
  EXPECT_EQ(RestartDelay(1), std::chrono::milliseconds(250));
  EXPECT_EQ(RestartDelay(4), seconds(2));
  EXPECT_EQ(RestartDelay(1'000'000), seconds(30));
}

TEST(ReplacementBudget, WaitsLongerEachTimeAndThenHolds) {
  ReplacementBudget budget(2, seconds(600));
  EXPECT_EQ(budget.Judge(Health::kFailed, Second(10)), Verdict::kReplace);
  EXPECT_EQ(budget.Judge(Health::kFailed, Second(20)), Verdict::kWait);
  EXPECT_EQ(budget.Judge(Health::kFailed, Second(24)), Verdict::kWait);
  EXPECT_EQ(budget.Judge(Health::kFailed, Second(25)), Verdict::kReplace);
  EXPECT_EQ(budget.Judge(Health::kFailed, Second(30)), Verdict::kHold);
  EXPECT_EQ(budget.Judge(Health::kFailed, Second(9000)), Verdict::kHold);
  EXPECT_EQ(budget.count(), 2);
}

TEST(ReplacementBudget, OnlyAWholeWindowOfBeingReadyClearsTheCount) {
  ReplacementBudget budget(1, seconds(600));
  budget.Judge(Health::kFailed, Second(0));
  budget.Judge(Health::kReady, Second(1));
  budget.Judge(Health::kUnready, Second(500));
  budget.Judge(Health::kReady, Second(2000));
  budget.Judge(Health::kReady, Second(2599));
  EXPECT_EQ(budget.count(), 1);
  EXPECT_EQ(budget.Judge(Health::kReady, Second(2600)), Verdict::kLeave);
  EXPECT_EQ(budget.count(), 0);
}

}  // namespace
}  // namespace tandem::cli
