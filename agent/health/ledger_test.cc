#include "agent/health/ledger.h"

#include <gmock/gmock.h>

#include "agent/executor/rank_host.h"

namespace tandem::agent {
namespace {

using testing::ElementsAre;

// Three groups of two ranks, in two pods.
class LedgerTest : public testing::Test {
 protected:
  void Start(uint32_t group) {
    ledger_.Launch(group, ++epoch_);
    ledger_.Serve(group, std::vector<v1::ModelShare>(2), std::chrono::seconds(3));
  }

  void StartAll() {
    for (const uint32_t group : {0, 1, 2}) {
      Start(group);
    }
  }

  static v1::Fault Exit(uint32_t rank) {
    return MakeFault(v1::Fault::CAUSE_EXITED, std::array{rank}, "it exited");
  }

  std::vector<FailureRecord> Failures() { return ledger_.Describe().failures; }

  prometheus::Registry registry_;
  Ledger ledger_{{.groups = 3, .group_size = 2, .ranks_per_pod = 3}, registry_, [] {}};
  uint64_t epoch_ = 0;
};

TEST_F(LedgerTest, IsLoadingUntilAllHaveServedAndThenCountsTheGroups) {
  Start(0);
  Start(1);
  EXPECT_EQ(ledger_.standing(), v1::STANDING_LOADING);
  Start(2);
  EXPECT_EQ(ledger_.standing(), v1::STANDING_READY);
  ledger_.Fail(0, Exit(0));
  ledger_.Fail(1, Exit(2));
  EXPECT_EQ(ledger_.standing(), v1::STANDING_DEGRADED);
  ledger_.Fail(2, Exit(4));
  EXPECT_EQ(ledger_.standing(), v1::STANDING_RECOVERING);
}

TEST_F(LedgerTest, ALostPodIsOneFailureThatLastsUntilAllItsGroupsServe) {
  StartAll();
  const v1::Fault loss = MakeFault(v1::Fault::CAUSE_POD_LOST, std::array{3U, 4U, 5U}, "lost");
  ledger_.Fail(2, loss);
  ledger_.Fail(1, loss);
  ASSERT_EQ(Failures().size(), 1);
  EXPECT_EQ(Failures()[0].pod, 1);
  EXPECT_THAT(Failures()[0].stopped_ranks, ElementsAre(2));
  EXPECT_EQ(ledger_.Describe().ranks[2].state, RankState::kStopped);
  EXPECT_EQ(ledger_.Describe().ranks[3].state, RankState::kFailed);
  Start(1);
  EXPECT_FALSE(Failures()[0].recovery_time);
  Start(2);
  EXPECT_TRUE(Failures()[0].recovery_time);
  ledger_.Fail(1, loss);
  EXPECT_EQ(Failures().size(), 2);
}

TEST_F(LedgerTest, KeepsTheFirstFailureWithItsOwnEndingThroughAnyNumberOfOthers) {
  StartAll();
  std::vector<v1::RankEnding> endings(2);
  endings[1].set_rank(1);
  for (int code = 1; code <= 40; ++code) {
    ledger_.Fail(0, Exit(1));
    endings[1].set_exit_code(code);
    ledger_.Bury(0, endings);
    ledger_.Launch(0, ++epoch_);
  }
  ASSERT_EQ(Failures().size(), Ledger::kMaxFailures);
  EXPECT_EQ(Failures().front().ending.exit_code(), 1);
  EXPECT_EQ(Failures().back().ending.exit_code(), 40);
  EXPECT_EQ(Failures().back().id, 40);
  EXPECT_EQ(ledger_.Describe().ranks[0].restarts, 40);
}

TEST_F(LedgerTest, RanksShareADeviceOnlyWithinAPodAndNeverOnCpus) {
  EXPECT_THAT(ledger_.RanksOnDeviceOf(1), ElementsAre(1));
  const std::vector<std::string> devices = {"0", "1", "0"};
  ledger_.SetDevices(0, devices);
  ledger_.SetDevices(1, devices);
  EXPECT_THAT(ledger_.RanksOnDeviceOf(2), ElementsAre(0, 2));
}

}  // namespace
}  // namespace tandem::agent
