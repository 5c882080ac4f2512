#include "operator/plan/upkeep.h"

#include <gmock/gmock.h>

#include "operator/plan/testing/world.h"

namespace tandem::plan::testing {
namespace {

using ::testing::IsEmpty;

class UpkeepTest : public ::testing::Test, protected World {
 protected:
  UpkeepTest() {
    spec()["prefill"]["replicas"] = 2;
    spec()["decode"].erase("replicas");
    spec()["router"]["service"] = {{"type", "NodePort"}};
    Settle();
    Publish();
  }

  std::vector<Action> RefusedPass() {
    spec()["maxSeqLen"] = "long";
    deployment["status"] = PlanRefusedStatus(deployment, "wrong", Observe(), now).status;
    const Plan plan = PlanUpkeep(deployment, Observe(), renderer, now);
    for (const Action& action : plan.actions) {
      Apply(action);
    }
    return plan.actions;
  }
};

TEST_F(UpkeepTest, LostInstancesAreReplacedAndScalersFollowed) {
  const std::string lost = Pod(api::Role::kPrefill, 1)["metadata"]["name"];
  EXPECT_THAT(RefusedPass(), IsEmpty());
  pods().erase(lost);
  objects[kScalers.plural].at("chat-decode")["spec"]["replicas"] = 3;
  RefusedPass();
  EXPECT_TRUE(pods().contains(lost));
  EXPECT_EQ(pods().size(), 6);
}

TEST_F(UpkeepTest, ARolloutGoesNoFurther) {
  spec()["prefill"]["config"]["threads"] = 3;
  Pass();
  Publish();
  MakeReady(Pod(api::Role::kPrefill));
  now += kHandoverDelay;
  RefusedPass();
  const auto paused = pods();
  now += std::chrono::hours(1);
  RefusedPass();
  EXPECT_EQ(pods(), paused);
  EXPECT_EQ(paused.size(), 4);
}

TEST_F(UpkeepTest, AfterARevertItKeepsToTheSpecThatWasRevertedTo) {
  const auto before = pods();
  const Json first = spec();
  spec()["prefill"]["config"]["threads"] = 3;
  deployment["metadata"]["generation"] = 2;
  Pass();
  MakeReady(Pod(api::Role::kPrefill));
  now += kHandoverDelay;
  spec() = first;
  Publish();
  RefusedPass();
  EXPECT_EQ(pods(), before);
}

TEST_F(UpkeepTest, WithoutAStatusNoCountIsGuessed) {
  deployment.erase("status");
  EXPECT_THAT(RefusedPass(), IsEmpty());
  EXPECT_THAT(RefusedPass(), IsEmpty());
}

}  // namespace
}  // namespace tandem::plan::testing
