#include "operator/plan/losses.h"

#include <gmock/gmock.h>

#include "operator/plan/testing/failing_world.h"

namespace tandem::plan::testing {
namespace {

using api::Role;
using nlohmann::json;
using ::testing::IsEmpty;

class LossesTest : public ::testing::Test, protected FailingWorld {
 protected:
  LossesTest() { pods_linger = true; }

  int CountPodWrites(Verb verb, const Plan& plan) {
    return static_cast<int>(std::ranges::count_if(plan.actions, [&](const Action& action) {
      return action.verb == verb && action.resource == kube::kPods;
    }));
  }

  // The old pods stay, as they do on a dead node.
  void ExpectOneReplacement(int deletions) {
    const Plan plan = Pass();
    EXPECT_EQ(CountPodWrites(Verb::kDelete, plan), deletions);
    EXPECT_EQ(CountPodWrites(Verb::kCreate, plan), 2);
    EXPECT_THAT(Member(0)["spec"].dump(), ::testing::HasSubstr(NameOf(0)));
    const std::string successor = UidOf(0);
    now += std::chrono::hours(1);
    Settle();
    EXPECT_EQ(UidOf(0), successor);
  }

  std::map<std::string, json>& groups() { return objects[kube::kPodGroups.plural]; }

  int64_t DecodeBudget() {
    return objects[kube::kDisruptionBudgets.plural].at("chat-decode")["spec"]["minAvailable"];
  }
};

TEST_F(LossesTest, AVanishedPodEndsItsInstance) {
  pods().erase(NameOf(1));
  ExpectOneReplacement(1);
}

TEST_F(LossesTest, SoDoesOneThatIsBeingDeleted) {
  Member(0)["metadata"]["deletionTimestamp"] = kube::FormatTime(now);
  ExpectOneReplacement(1);
}

TEST_F(LossesTest, SoDoesOneOnASilentNodeOnceThatHasBeenTainted) {
  LoseNodeOf(1);
  EXPECT_EQ(CountPodWrites(Verb::kCreate, Pass()), 0);
  now += std::chrono::seconds(3);
  ExpectOneReplacement(2);
}

TEST_F(LossesTest, AnInstanceWhoseLastPodWasNeverCreatedIsCompleted) {
  Member(0).erase("status");
  const std::string leader = UidOf(0);
  pods().erase(NameOf(1));
  EXPECT_EQ(CountPodWrites(Verb::kCreate, Pass()), 1);
  EXPECT_EQ(UidOf(0), leader);
}

TEST_F(LossesTest, NothingIsReplacedWhileThreeNodesAreSilent) {
  for (auto& [name, pod] : pods()) {
    pod["spec"]["nodeName"] = name;
  }
  LoseNodeOf(0);
  LoseNodeOf(1);
  Pod(Role::kPrefill)["status"] = Member(1)["status"];
  now += std::chrono::seconds(3);
  EXPECT_THAT(Pass().actions, IsEmpty());
  MakeReady(Pod(Role::kPrefill));
  ExpectOneReplacement(2);
}

TEST_F(LossesTest, EachLifeHasAPodGroupOfItsOwnForAsLongAsItHasPods) {
  pods_linger = false;
  spec()["placement"]["gang"] = "Volcano";
  Settle();
  const std::string first = ObservePod(Member(0)).LifeName();
  ASSERT_TRUE(groups().contains(first));
  groups().at(first)["status"]["phase"] = "Running";
  pods().erase(NameOf(0));
  pods().erase(Observe().pods.front().meta.key.name);
  Pass();
  const std::string second = ObservePod(Member(0)).LifeName();
  EXPECT_NE(second, first);
  EXPECT_EQ(groups().at(second)["spec"]["minMember"], 2);
  EXPECT_FALSE(groups().contains(first));
}

TEST_F(LossesTest, APodGroupComesFirstAndWaitsForPodsThatAreRefused) {
  spec()["placement"]["gang"] = "Volcano";
  for (const Action& action : PlanActions(Resolve(), Observe(), {}, now).actions) {
    if (action.resource != kube::kPods) {
      Apply(action);
    } else {
      EXPECT_TRUE(groups().contains(ObservePod(action.body).LifeName()));
    }
  }
  const Plan again = Pass();
  EXPECT_EQ(CountPodWrites(Verb::kCreate, again), 3);
  EXPECT_EQ(again.actions.size(), 3);
}

TEST_F(LossesTest, TheBudgetAllowsOneEvictionWithOrWithoutASurge) {
  spec()["decode"]["replicas"] = 3;
  Settle();
  EXPECT_EQ(DecodeBudget(), 5);
  spec()["decode"]["config"]["threads"] = 3;
  Pass();
  MakeReady(Member(0));
  MakeReady(Member(1));
  Pass();
  EXPECT_EQ(DecodeBudget(), 7);
}

TEST_F(LossesTest, ANewInstanceWithoutAPartnerDoesNotStandInForAnEvictedOne) {
  spec()["decode"]["replicas"] = 2;
  Settle();
  json& evicted = Member(0);
  spec()["maxSeqLen"] = 512;
  Pass();
  MakeReady(Member(0));
  MakeReady(Member(1));
  evicted["metadata"]["deletionTimestamp"] = kube::FormatTime(now + kGracePeriod);
  Pass();
  const int ready_pods = 4;
  EXPECT_GE(DecodeBudget(), ready_pods);
}

}  // namespace
}  // namespace tandem::plan::testing
