#include "operator/plan/replacement.h"

#include <gmock/gmock.h>

#include "operator/plan/testing/failing_world.h"

namespace tandem::plan {
namespace {

using nlohmann::json;
using std::chrono::seconds;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class ReplacementTest : public ::testing::Test, protected testing::FailingWorld {
 protected:
  // Such as "Held 3", or "" for no entry.
  std::string Entry() {
    const json& entries = kube::At(status(), {"recoveries"});
    return entries.empty()
               ? ""
               : kube::TextAt(entries[0], {"state"}) + " " + entries[0].at("replacements").dump();
  }

  std::string EntryAfterAPass() {
    Pass();
    Publish();
    return Entry();
  }

  // Returns how long the failed pods were kept.
  seconds FailAndGetNewPods() {
    const kube::WallTime failed = now;
    GiveUp();
    if (const StatusPlan planned = Publish(); Entry().starts_with("Waiting")) {
      EXPECT_THAT(Pass().actions, IsEmpty());
      now = planned.review_at.value();
      Publish();
    }
    EXPECT_THAT(Pass().actions, SizeIs(4));
    Publish();
    return std::chrono::floor<seconds>(now - failed);
  }

  void Hold() {
    spec()["recovery"]["maxReplacements"] = 1;
    FailAndGetNewPods();
    GiveUp();
    ASSERT_EQ(EntryAfterAPass(), "Held 1");
  }

  void Resume(const char* value) {
    deployment["metadata"]["annotations"][api::kResumeAnnotation] = value;
  }
};

TEST_F(ReplacementTest, DelaysGrowAndThenThePodsAreKeptAndTheCauseIsTold) {
  for (const int delay : {0, 5, 10}) {
    EXPECT_EQ(FailAndGetNewPods(), seconds(delay));
  }
  EXPECT_EQ(ReplacementDelay(1000), seconds(300));
  GiveUp();
  const auto explains = AllOf(HasSubstr("rank 3 in pod " + NameOf(1)), HasSubstr("exit code 7"),
                              HasSubstr("tandem resume chat -n space"));
  EXPECT_THAT(Events("InstanceHeld"), ElementsAre(explains));
  EXPECT_EQ(Verdict("Progressing"), "False InstanceHeld");
  EXPECT_THAT(ReadyMessage(), explains);

  now += std::chrono::hours(24);
  EXPECT_THAT(Pass().actions, IsEmpty());
  EXPECT_FALSE(Publish().changed);
}

TEST_F(ReplacementTest, NoPodIsDeletedBeforeStatusHasTheCount) {
  GiveUp();
  EXPECT_THAT(Pass().actions, IsEmpty());
  EXPECT_THAT(Events("Replacing"), ElementsAre(HasSubstr("(1 of 3)")));
  EXPECT_FALSE(Publish().changed);
  EXPECT_EQ(Entry(), "Replacing 1");
}

TEST_F(ReplacementTest, NewPodsDoNotWaitForTheOldOnesAndOneReplacementIsCounted) {
  pods_linger = true;
  const std::string failed = NameOf(0);
  GiveUp();
  Publish();
  EXPECT_THAT(Pass().actions, SizeIs(4));
  EXPECT_NE(NameOf(0), failed);
  // Status still condemns the instance's earlier pods.
  EXPECT_THAT(Pass().actions, IsEmpty());
  EXPECT_EQ(EntryAfterAPass(), "Replaced 1");
}

TEST_F(ReplacementTest, ADeletedLeadersSuccessorDoesNotInheritItsVerdict) {
  FailAndGetNewPods();
  GiveUp();
  ASSERT_EQ(EntryAfterAPass(), "Waiting 1");
  pods().erase(NameOf(0));
  Pass();
  const std::string successor = UidOf(0);
  now += seconds(20);
  EXPECT_EQ(EntryAfterAPass(), "Replaced 1");
  Pass();
  EXPECT_EQ(UidOf(0), successor);
}

TEST_F(ReplacementTest, AHoldOutlastsTheLeadersSilenceButNotItsRecovery) {
  Hold();
  reports.clear();
  EXPECT_FALSE(Publish().changed);
  status() = PlanRefusedStatus(deployment, "x", Observe(), now).status;
  EXPECT_EQ(EntryAfterAPass(), "Held 1");
  Report().state = api::AgentState::kReady;
  EXPECT_EQ(EntryAfterAPass(), "Replaced 1");
}

TEST_F(ReplacementTest, EachNewResumeValueActsOnce) {
  Hold();
  const std::string held = UidOf(0);
  Resume("noon");
  EXPECT_EQ(EntryAfterAPass(), "Replacing 0");
  EXPECT_EQ(status()["observedResume"], "noon");
  Settle();
  EXPECT_NE(UidOf(0), held);
  EXPECT_EQ(EntryAfterAPass(), "");

  Hold();
  Resume("one o'clock");
  EXPECT_EQ(EntryAfterAPass(), "Replacing 0");
}

TEST_F(ReplacementTest, ALargerBudgetEndsAHoldAndNoneHoldsAtOnce) {
  spec()["recovery"]["maxReplacements"] = 0;
  GiveUp();
  EXPECT_EQ(EntryAfterAPass(), "Held 0");
  spec()["recovery"]["maxReplacements"] = 1;
  EXPECT_EQ(EntryAfterAPass(), "Replacing 1");
}

TEST_F(ReplacementTest, TheCountIsForgottenAfterAWindowOfReadiness) {
  FailAndGetNewPods();
  now += std::chrono::hours(1);
  EXPECT_EQ(EntryAfterAPass(), "Replaced 1");
  MakeReady(Member(0));
  MakeReady(Member(1));
  ASSERT_EQ(Publish().review_at, now + seconds(600));
  now += seconds(600);
  EXPECT_TRUE(Publish().changed);
  EXPECT_EQ(Entry(), "");
}

TEST_F(ReplacementTest, TheWindowStartsAgainWhenAGroupFailsInPodsThatStayReady) {
  FailAndGetNewPods();
  Settle();
  now += seconds(300);
  FailRank().recovery_seconds = 200;
  now += seconds(799);
  EXPECT_EQ(EntryAfterAPass(), "Replaced 1");
  now += seconds(1);
  Report().state = api::AgentState::kUnknown;
  EXPECT_EQ(EntryAfterAPass(), "Replaced 1");
  Report().state = api::AgentState::kReady;
  EXPECT_EQ(EntryAfterAPass(), "");
}

TEST_F(ReplacementTest, ALostNodeUsesUpNoReplacement) {
  const std::string lost = UidOf(0);
  LoseNodeOf(1);
  now += std::chrono::seconds(3);
  EXPECT_EQ(EntryAfterAPass(), "");
  EXPECT_NE(UidOf(0), lost);
}

TEST_F(ReplacementTest, WithoutReportsReadinessEndsACrashLoopsVerdictOnly) {
  spec()["recovery"]["maxReplacements"] = 0;
  GiveUp();
  Publish();
  reports.clear();
  EXPECT_EQ(EntryAfterAPass(), "Held 0");

  EndAgent(1, 137, /*restarts=*/5);
  Publish();
  RestartAgent(1);
  now += seconds(10);
  EXPECT_EQ(EntryAfterAPass(), "Held 0");
  MakeReady(Member(1));
  EXPECT_EQ(EntryAfterAPass(), "");
}

TEST_F(ReplacementTest, AnExitFromBeforeTheLastAgentStartedIsNoCrashLoop) {
  EndAgent(0, 1, /*restarts=*/9);
  now += seconds(30);
  const json engine = {{"name", "engine"},
                       {"state", {{"running", {{"startedAt", kube::FormatTime(now)}}}}}};
  Member(1)["status"] = {{"containerStatuses", json::array({engine})}};
  EXPECT_EQ(EntryAfterAPass(), "");
  now += seconds(30);
  EndAgent(0, 1, /*restarts=*/10);
  EXPECT_EQ(EntryAfterAPass(), "Replacing 1");
}

TEST_F(ReplacementTest, OnlyAnEditThatReplacesTheInstanceClearsItsCount) {
  Hold();
  spec()["prefill"]["config"]["threads"] = 3;
  EXPECT_EQ(EntryAfterAPass(), "Held 1");
  spec()["decode"]["config"]["threads"] = 3;
  EXPECT_EQ(EntryAfterAPass(), "");
}

TEST_F(ReplacementTest, AnAgentThatKeepsDyingFallsUnderTheBudget) {
  EndAgent(1, 137, /*restarts=*/4);
  EXPECT_EQ(EntryAfterAPass(), "");
  EndAgent(1, 137, /*restarts=*/5, /*lived=*/seconds(600));
  EXPECT_EQ(EntryAfterAPass(), "");
  EndAgent(1, 137, /*restarts=*/5);
  EXPECT_THAT(Events("Replacing"), ElementsAre(HasSubstr("AgentDied, exit code 137")));
}

TEST_F(ReplacementTest, NeitherABadModelNorTheWaitForAPodDoes) {
  Report().state = api::AgentState::kFailed;
  EXPECT_EQ(EntryAfterAPass(), "");
  EndAgent(0, 1, /*restarts=*/9);
  EndAgent(1, 3, /*restarts=*/9);
  EXPECT_EQ(EntryAfterAPass(), "");
  EXPECT_EQ(Verdict("Ready"), "False ModelUnavailable");
  Member(1).erase("status");
  EXPECT_EQ(EntryAfterAPass(), "");
}

}  // namespace
}  // namespace tandem::plan
