#include "agent/health/restart_budget.h"

#include <gtest/gtest.h>

namespace tandem::agent {
namespace {

using namespace std::chrono_literals;

TEST(RestartBudget, DelaysGrowToALimitAndThenItIsSpent) {
  RestartBudget budget(10, 1min);
  for (const int delay : {0, 250, 500, 1000, 2000, 4000, 8000, 16000, 30000, 30000}) {
    EXPECT_EQ(budget.Spend(0s), std::chrono::milliseconds(delay));
  }
  EXPECT_EQ(budget.Spend(0s), std::nullopt);
}

TEST(RestartBudget, ForgetsEachRestartAfterAWindowOfServing) {
  RestartBudget budget(2, 60s);
  EXPECT_EQ(budget.Spend(1h), 0s);
  EXPECT_EQ(budget.Spend(40s), 250ms);
  EXPECT_EQ(budget.Spend(20s), 250ms);
  EXPECT_EQ(budget.Spend(39s), std::nullopt);
}

TEST(RestartBudget, OfZeroAllowsNone) {
  EXPECT_EQ(RestartBudget(0, 1s).Spend(1h), std::nullopt);
}

}  // namespace
}  // namespace tandem::agent
