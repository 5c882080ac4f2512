#include "operator/reconcile/poll_schedule.h"

#include <gmock/gmock.h>

namespace tandem::reconcile {
namespace {

using Outcome = PollSchedule::Outcome;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class PollScheduleTest : public ::testing::Test {
 protected:
  std::vector<std::string> TakeAll() {
    std::vector<std::string> taken;
    while (const auto uid = schedule_.TryTake(now_)) {
      taken.push_back(*uid);
    }
    return taken;
  }

  // Each is on a node of its own, and is asked once.
  void AddLeaders(int count, Outcome outcome) {
    for (int index = 0; index < count; ++index) {
      schedule_.AskSoon(std::to_string(index), std::to_string(index), now_);
    }
    while (const auto uid = schedule_.TryTake(now_)) {
      schedule_.Finish(*uid, outcome, now_);
    }
  }

  PollSchedule schedule_;
  TimePoint now_;
};

TEST_F(PollScheduleTest, ATroubledLeaderIsAskedAgainSooner) {
  AddLeaders(1, Outcome::kCalm);
  EXPECT_EQ(schedule_.NextDue(), now_ + PollSchedule::kInterval);
  AddLeaders(1, Outcome::kTroubled);
  EXPECT_EQ(schedule_.NextDue(), now_ + PollSchedule::kShortInterval);
}

TEST_F(PollScheduleTest, ManyLeadersAreAskedLessOften) {
  AddLeaders(10 * PollSchedule::kUsualRequestsPerSecond, Outcome::kCalm);
  EXPECT_EQ(schedule_.NextDue(), now_ + std::chrono::seconds(10));
}

TEST_F(PollScheduleTest, AChangeDuringARequestBringsAnotherAfterIt) {
  schedule_.AskSoon("a", "node", now_);
  EXPECT_THAT(TakeAll(), ElementsAre("a"));
  schedule_.AskSoon("a", "node", now_);
  EXPECT_THAT(TakeAll(), IsEmpty());
  schedule_.Finish("a", Outcome::kCalm, now_);
  EXPECT_THAT(TakeAll(), ElementsAre("a"));
  schedule_.Remove("a");
  schedule_.Finish("a", Outcome::kCalm, now_);
  EXPECT_EQ(schedule_.NextDue(), std::nullopt);
}

TEST_F(PollScheduleTest, OneNodeTakesOnlyItsShare) {
  for (const char* uid : {"a", "b", "c", "d"}) {
    schedule_.AskSoon(uid, "dead", now_);
  }
  schedule_.AskSoon("e", "well", now_);
  EXPECT_THAT(TakeAll(), ElementsAre("a", "b", "e"));
}

TEST_F(PollScheduleTest, SilentLeadersLeaveRoomForTheOthers) {
  AddLeaders(20, Outcome::kNoAnswer);
  now_ += PollSchedule::kInterval;
  EXPECT_THAT(TakeAll(), SizeIs(PollSchedule::kMaxRequests / 2));
  schedule_.AskSoon("well", "0", now_);
  EXPECT_THAT(TakeAll(), ElementsAre("well"));
}

}  // namespace
}  // namespace tandem::reconcile
