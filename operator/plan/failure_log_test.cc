#include "operator/plan/failure_log.h"

#include <gmock/gmock.h>

#include <random>

#include "operator/plan/blame.h"
#include "operator/plan/testing/failing_world.h"

namespace tandem::plan {
namespace {

using nlohmann::json;
using std::chrono::seconds;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Optional;
using ::testing::SizeIs;

class FailuresTest : public ::testing::Test, protected testing::FailingWorld {
 protected:
  std::vector<std::string> Warnings() { return Events("RankFailed"); }
  json& failures() { return status()["failures"]; }
};

TEST_F(FailuresTest, OneIsAnnouncedOnceAndFilledInLater) {
  api::AgentFailure& failure = FailRank();
  EXPECT_THAT(Warnings(),
              ElementsAre("rank 3 in pod " + NameOf(1) + " on node node: Exited: it is gone"));
  EXPECT_FALSE(Publish().changed);

  failure.exit_code = 7;
  failure.last_lines = {"goodbye"};
  failure.recovery_seconds = 0.25;
  EXPECT_THAT(Warnings(), IsEmpty());
  ASSERT_THAT(failures(), SizeIs(1));
  EXPECT_EQ(failures()[0]["exitCode"], 7);
  EXPECT_EQ(failures()[0]["lastLines"], json::array({"goodbye"}));
  EXPECT_EQ(failures()[0]["recoveryMilliseconds"], 250);

  reports.clear();
  EXPECT_FALSE(Publish().changed);
  EXPECT_FALSE(PlanRefusedStatus(deployment, "x", Observe(), now).status["failures"].empty());
}

TEST_F(FailuresTest, ARouterHasNoRank) {
  ObservedPod router = ObservePod(Pod(api::Role::kRouter));
  const std::string name = router.meta.key.name;
  lost_pods.push_back({std::move(router), now});
  EXPECT_THAT(Warnings(), ElementsAre("pod " + name +
                                      " on node node: PodDeleted: the pod was deleted or evicted"));
  EXPECT_FALSE(failures()[0].contains("rank"));
  EXPECT_FALSE(Publish().changed);
}

TEST_F(FailuresTest, ARoutersOwnContainerCountsAndASidecarDoesNot) {
  const auto run_out_of_memory = [&](api::Role role, const char* container) {
    const json exit = {
        {"exitCode", 137}, {"reason", "OOMKilled"}, {"finishedAt", kube::FormatTime(now)}};
    const json status = {{"name", container}, {"state", {{"terminated", exit}}}};
    Pod(role)["status"] = {{"containerStatuses", json::array({status})}};
    return Warnings();
  };
  EXPECT_THAT(run_out_of_memory(api::Role::kPrefill, "router"), IsEmpty());
  EXPECT_THAT(run_out_of_memory(api::Role::kRouter, "engine"), IsEmpty());
  EXPECT_THAT(run_out_of_memory(api::Role::kRouter, "router"), ElementsAre(HasSubstr("OOMKilled")));
}

TEST_F(FailuresTest, RanksAndConditionsFollowTheLeaderWhileItsPodsStayReady) {
  FailRank();
  Report().state = api::AgentState::kDegraded;
  Report().ready_ranks = 2;
  EXPECT_EQ(Publish().status["decode"]["readyRanks"], 2);
  EXPECT_EQ(Verdict("Ready"), "False Degraded");
  EXPECT_EQ(Verdict("Available"), "True Serving");
  EXPECT_THAT(ReadyMessage(), HasSubstr("rank 3 in pod " + NameOf(1)));

  Report().state = api::AgentState::kRecovering;
  Report().ready_ranks = 0;
  EXPECT_EQ(Publish().status["decode"]["readyReplicas"], 0);
  EXPECT_EQ(Verdict("Available"), "False Recovering");
  EXPECT_EQ(Verdict("Progressing"), "True Recovering");

  Report().state = api::AgentState::kReady;
  EXPECT_EQ(Publish().status["decode"]["readyRanks"], 4);
  EXPECT_EQ(Verdict("Ready"), "True AllReady");
}

TEST_F(FailuresTest, AnOldExitIsNotBlamedForALaterRecovery) {
  EndAgent(1, 137);
  RestartAgent(1);
  now += std::chrono::hours(1);
  FailRank();
  Report().state = api::AgentState::kDegraded;
  Publish();
  EXPECT_EQ(Verdict("Ready"), "False Degraded");
  EXPECT_EQ(Verdict("Available"), "True Serving");
}

TEST_F(FailuresTest, AFollowersDeathCountsOnceWhoeverTellsFirst) {
  FailRank("PodLost");
  EXPECT_THAT(Warnings(), SizeIs(1));
  EndAgent(1, 137);
  Member(1)["status"]["containerStatuses"][0]["state"]["terminated"]["reason"] = "OOMKilled";
  EXPECT_THAT(Warnings(), IsEmpty());

  now += seconds(5);
  EndAgent(1, 139);
  EXPECT_THAT(Warnings(), ElementsAre(HasSubstr("rank 2 in pod " + NameOf(1))));
  RestartAgent(1);
  FailRank("PodLost");
  EXPECT_THAT(Warnings(), IsEmpty());

  ASSERT_THAT(failures(), SizeIs(2));
  EXPECT_EQ(failures()[0]["reason"], "OOMKilled");
  EXPECT_EQ(failures()[1]["exitCode"], 139);
  EXPECT_FALSE(Publish().changed);
}

TEST_F(FailuresTest, ASilentPodThatItsProbeKillsLaterCountsOnce) {
  FailRank("PodLost");
  Publish();
  now += seconds(100);
  EndAgent(1, 137);
  EXPECT_THAT(Warnings(), IsEmpty());
  EXPECT_EQ(failures()[0]["reason"], "PodLost");
}

TEST_F(FailuresTest, ALostNodeIsOneFailureThroughItsRestart) {
  LoseNodeOf(0);
  EXPECT_THAT(Warnings(), ElementsAre(HasSubstr(NameOf(0) + " on node node: NodeLost")));
  now += seconds(200);
  EXPECT_FALSE(Publish().changed);
  EndAgent(0, 255);
  Member(0)["status"]["containerStatuses"][0]["state"]["terminated"]["reason"] = "Unknown";
  EXPECT_THAT(Warnings(), IsEmpty());
}

TEST_F(FailuresTest, AFollowersLostNodeCountsOnceAndAReadinessGateNotAtAll) {
  FailRank("PodLost");
  Publish();
  now += seconds(40);
  LoseNodeOf(1);
  LoseNodeOf(0);
  Member(0)["status"]["conditions"][0]["reason"] = "ReadinessGatesNotReady";
  EXPECT_THAT(Warnings(), IsEmpty());
}

TEST_F(FailuresTest, ABurstLosesNeitherItsFirstFailureNorAnEvent) {
  for (size_t count = 0; count < 2 * kRecentFailures; ++count) {
    FailRank(count == 0 ? "DeviceError" : "StartFailed");
  }
  EXPECT_THAT(Warnings(), SizeIs(2 * kRecentFailures));
  EXPECT_EQ(failures()[0]["reason"], "DeviceError");
  EXPECT_FALSE(Publish().changed);
}

TEST_F(FailuresTest, AgentsThatChoseToExitAreNotListed) {
  for (const int exit_code : {0, 1, 3}) {
    EndAgent(1, exit_code);
    EXPECT_FALSE(Publish().status.contains("failures")) << exit_code;
  }
}

TEST_F(FailuresTest, TheFirstOfASeriesOutlastsTheRestUntilTheSeriesIsOver) {
  for (size_t count = 0; count < 2 * kRecentFailures; ++count) {
    now += seconds(1);
    FailRank(count == 0 ? "DeviceError" : "StartFailed");
    ASSERT_THAT(Warnings(), SizeIs(1));
  }
  EXPECT_THAT(failures(), SizeIs(kRecentFailures + 1));
  EXPECT_EQ(failures()[0]["reason"], "DeviceError");
  ASSERT_EQ(Publish().review_at, now + seconds(600));

  now += seconds(600);
  Report().state = api::AgentState::kRecovering;
  EXPECT_EQ(Publish().status["failures"][0]["first"], true);
  Report().state = api::AgentState::kReady;
  EXPECT_THAT(Warnings(), IsEmpty());
  EXPECT_THAT(failures(), SizeIs(kRecentFailures));
  EXPECT_FALSE(Publish().changed);
}

TEST_F(FailuresTest, ARoutersSeriesLastsWhileItIsDown) {
  lost_pods.push_back({ObservePod(Pod(api::Role::kRouter)), now});
  const json ready = std::exchange(Pod(api::Role::kRouter)["status"], json::object());
  Publish();
  now += seconds(601);
  EXPECT_EQ(Publish().status["failures"][0]["first"], true);
  Pod(api::Role::kRouter)["status"] = ready;
  EXPECT_FALSE(Publish().status["failures"][0].contains("first"));
}

TEST_F(FailuresTest, ARouterThatIsLateIsNamed) {
  const json step = {{"name", "fetch-keys"}, {"state", {{"running", json::object()}}}};
  Pod(api::Role::kRouter)["status"] = {{"initContainerStatuses", json::array({step})}};
  const render::Rendering rendering = Render();
  const Observed observed = Observe();
  EXPECT_THAT(DescribeLatePod(Census(rendering, observed.pods)),
              Optional(HasSubstr("is running fetch-keys")));
}

TEST(FailureLogTest, StaysBoundedAndAnnouncesNothingTwice) {
  for (int seed = 0; seed < 5; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<Failure> sightings;
    std::vector<Failure> listed;
    std::set<std::string> announced;
    kube::WallTime now;
    for (int id = 0; id < 150; ++id) {
      now += seconds(random() % 2);
      sightings.push_back({.leader_id = "run/" + std::to_string(id),
                           .time = now - seconds(random() % 3),
                           .instance = std::to_string(random() % 40),
                           .message = std::to_string(id)});
      std::ranges::shuffle(sightings, random);
      FailureLog log(listed);
      for (const Announcement& warning : log.Record(sightings)) {
        ASSERT_TRUE(announced.insert(warning.message).second) << warning.message;
      }
      log.EndSeries({}, seconds(30), now);
      listed = log.entries();
      ASSERT_LE(listed.size(), 2 * kRecentFailures);
    }
    EXPECT_EQ(announced.size(), sightings.size());
  }
}

TEST(SummarizeTest, CountsWholeGroupsAndKeepsTheEndOfALog) {
  using api::RankState;
  api::AgentFailure failure{.last_lines = std::vector(19, std::string(900, 'x'))};
  failure.last_lines.emplace_back("the end");
  const AgentReport report = Summarize({.ranks = {{.dp_rank = 0, .state = RankState::kReady},
                                                  {.dp_rank = 0, .state = RankState::kLoading},
                                                  {.dp_rank = 1, .state = RankState::kReady}},
                                        .failures = {failure}});
  EXPECT_EQ(report.ready_ranks, 1);
  EXPECT_THAT(report.failures.at(0).last_lines,
              ElementsAre(SizeIs(253), SizeIs(253), SizeIs(253), "the end"));
}

}  // namespace
}  // namespace tandem::plan
