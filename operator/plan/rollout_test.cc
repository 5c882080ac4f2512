#include <fmt/core.h>
#include <gmock/gmock.h>

#include "operator/plan/testing/simulator.h"

namespace tandem::plan::testing {
namespace {

using nlohmann::json;
using ::testing::ElementsAre;

class RolloutTest : public ::testing::Test, protected Simulator {
 protected:
  void Serve(int prefills, int decodes, const json& rollout = json::object()) {
    spec()["prefill"]["replicas"] = prefills;
    spec()["decode"] = {{"replicas", decodes}, {"parallelism", {{"tp", 2}}}, {"podsPerReplica", 2}};
    spec()["rollout"] = rollout;
    UseImage("a");
    ASSERT_TRUE(Settle());
  }

  void UseImage(const std::string& image) {
    spec()["image"] = image;
    images_[intent().rendering.revision] = image;
  }

  // The instances that are not going, such as "a:2P4D b:1P1D".
  std::string Instances() {
    std::map<std::string, std::map<std::string, int>> counts;
    for (const auto& [name, group] : GroupsOf(pods())) {
      if (group.sound && group.role != "router") {
        ++counts[images_.at(group.revision)][group.role];
      }
    }
    std::string text;
    for (auto& [image, roles] : counts) {
      text += fmt::format("{}{}:{}P{}D", text.empty() ? "" : " ", image, roles["prefill"],
                          roles["decode"]);
    }
    return text;
  }

  // Each different state on the way to silence.
  std::vector<std::string> Course() {
    std::vector<std::string> course;
    while (course.size() < 50 && Round()) {
      if (course.empty() || course.back() != Instances()) {
        course.push_back(Instances());
      }
    }
    return course;
  }

  Group OneOf(const std::string& image, const std::string& role) {
    for (const auto& [name, group] : GroupsOf(pods())) {
      if (group.sound && group.role == role && images_.at(group.revision) == image) {
        return group;
      }
    }
    ADD_FAILURE() << "no " << role << " instance of " << image;
    return {};
  }

  std::string ADecodePodOf(const std::string& image) { return OneOf(image, "decode").pods.at(1); }

 private:
  std::map<std::string, std::string> images_;
};

TEST_F(RolloutTest, WithSurgeTheRolesMoveInProportion) {
  Serve(2, 4);
  UseImage("b");
  EXPECT_THAT(Course(),
              ElementsAre("a:2P4D b:1P1D", "a:1P3D b:1P1D", "a:1P3D b:2P2D", "a:1P2D b:2P2D",
                          "a:1P2D b:2P3D", "a:1P1D b:2P3D", "a:1P1D b:2P4D", "b:2P4D"));
}

TEST_F(RolloutTest, WithoutSurgeANewInstanceWaitsForTheDevicesOfAnOldOne) {
  Serve(2, 2, {{"maxSurge", 0}});
  UseImage("b");
  Pass();
  EXPECT_EQ(Instances(), "a:1P1D");
  Pass();
  EXPECT_EQ(Instances(), "a:1P1D");
  EXPECT_THAT(Course(), ElementsAre("a:1P1D b:1P1D", "b:1P1D", "b:2P2D"));
}

TEST_F(RolloutTest, AnInstanceThatWasHalfDeletedStillHoldsItsDevices) {
  Serve(2, 2, {{"maxSurge", 0}});
  UseImage("b");
  const Plan whole = Pass({.after_writes = 0});
  Pass({.after_writes = whole.actions.size() - 1});
  Pass();
  EXPECT_EQ(Instances(), "a:1P1D");
}

TEST_F(RolloutTest, ADrainThatOutlastsItsGracePeriodHoldsNothingUp) {
  Serve(2, 2, {{"maxSurge", 0}});
  UseImage("b");
  Pass();
  Hear();
  ASSERT_EQ(Pass().review_at, world().now + World::kGracePeriod);
  Wait(World::kGracePeriod);
  Pass();
  EXPECT_EQ(Instances(), "a:1P1D b:1P1D");
}

TEST_F(RolloutTest, ASingleInstanceWithoutSurgeIsReplacedThroughAnOutage) {
  Serve(1, 1, {{"maxSurge", 0}});
  UseImage("b");
  EXPECT_THAT(Course(), ElementsAre("", "b:1P1D"));
}

TEST_F(RolloutTest, PercentagesRoundTowardsMoreInstances) {
  Serve(3, 10, {{"maxSurge", "25%"}, {"maxUnavailable", "25%"}});
  UseImage("b");
  const Bounds prefill = BoundsOf(intent().rendering, api::Role::kPrefill);
  const Bounds decode = BoundsOf(intent().rendering, api::Role::kDecode);
  EXPECT_EQ(std::pair(prefill.floor, prefill.ceiling), std::pair(3, 4));
  EXPECT_EQ(std::pair(decode.floor, decode.ceiling), std::pair(8, 13));
}

TEST_F(RolloutTest, APartitionKeepsOldInstancesAndBringsThemBack) {
  Serve(3, 3, {{"partition", 2}});
  UseImage("b");
  EXPECT_EQ(Course().back(), "a:2P2D b:1P1D");
  Evict(ADecodePodOf("a"));
  EXPECT_THAT(Course(), ElementsAre("a:2P2D b:1P1D"));
  spec()["rollout"]["partition"] = 0;
  EXPECT_EQ(Course().back(), "b:3P3D");
}

TEST_F(RolloutTest, APauseStopsTheRolloutButNotRepairs) {
  Serve(2, 2, {{"paused", true}});
  UseImage("b");
  EXPECT_THAT(Course(), ElementsAre("a:2P2D"));
  Evict(ADecodePodOf("a"));
  EXPECT_THAT(Course(), ElementsAre("a:2P2D"));
}

TEST_F(RolloutTest, ARevertIsARolloutBack) {
  Serve(3, 3);
  UseImage("b");
  while (Instances() != "a:1P1D b:2P2D") {
    ASSERT_TRUE(Round());
  }
  UseImage("a");
  EXPECT_THAT(Course(), ElementsAre("a:2P2D b:2P2D", "a:2P2D b:1P1D", "a:3P3D b:1P1D", "a:3P3D"));
}

TEST_F(RolloutTest, AFixTakesTheBrokenInstancesFirst) {
  Serve(2, 2, {{"maxSurge", 0}});
  UseImage("broken");
  EXPECT_EQ(Course().back(), "a:1P1D broken:1P1D");
  UseImage("c");
  EXPECT_THAT(Course(), ElementsAre("a:1P1D", "a:1P1D c:1P1D", "c:1P1D", "c:2P2D"));
}

TEST_F(RolloutTest, WithoutRoomForAThirdRevisionItGathersOnOneOfTheTwoFirst) {
  Serve(2, 2, {{"maxSurge", 0}});
  UseImage("b");
  while (Instances() != "a:1P1D b:1P1D") {
    ASSERT_TRUE(Round());
  }
  StartAll();
  UseImage("c");
  const std::vector<std::string> course = Course();
  EXPECT_EQ(course.back(), "c:2P2D");
  EXPECT_THAT(course, ::testing::Not(::testing::Contains("")));
}

// By the number of instances of each role, and the image of the edit.
class StalledRolloutTest : public RolloutTest,
                           public ::testing::WithParamInterface<std::tuple<int, std::string>> {
 protected:
  void SetUp() override {
    Serve(std::get<int>(GetParam()), std::get<int>(GetParam()));
    UseImage(std::get<std::string>(GetParam()));
    ASSERT_TRUE(Settle());
    stalled_ = Instances();
  }

  void ExpectItEndsAsItWas() {
    Hear();
    Pass();
    ASSERT_TRUE(Settle());
    EXPECT_EQ(Instances(), stalled_);
  }

 private:
  std::string stalled_;
};

INSTANTIATE_TEST_SUITE_P(Sizes, StalledRolloutTest,
                         ::testing::Combine(::testing::Values(1, 2),
                                            ::testing::Values("broken", "nowhere")));

TEST_P(StalledRolloutTest, LossesDoNotWearTheServiceAway) {
  Evict(ADecodePodOf("a"));
  ExpectItEndsAsItWas();
  for (const std::string& name : OneOf("a", "prefill").pods) {
    ChangePod(name, [](ObservedPod& pod) { pod.meta.deleting = true; });
  }
  ExpectItEndsAsItWas();
  ChangePod(ADecodePodOf("a"), [&](ObservedPod& pod) { pod.node_lost_since = world().now; });
  ExpectItEndsAsItWas();
}

TEST_P(StalledRolloutTest, AnOldInstanceThatCrashesOnceIsKept) {
  const std::string crashed = ADecodePodOf("a");
  ChangePod(crashed, [](ObservedPod& pod) {
    pod.ready_since.reset();
    pod.agent_started = true;
    pod.problem = Problem{Reason::kContainerFailed, "exited"};
  });
  ExpectItEndsAsItWas();
  EXPECT_TRUE(pods().contains(crashed));
}

TEST_F(RolloutTest, OnAFullClusterAFixTakesTheDevicesOfBrokenInstances) {
  LimitPods(6);
  Serve(2, 2);
  spec()["rollout"]["maxUnavailable"] = 2;
  UseImage("broken");
  ASSERT_EQ(Course().back(), "broken:2P2D");
  spec()["rollout"]["maxUnavailable"] = 0;
  UseImage("c");
  EXPECT_THAT(Course(), ElementsAre("c:1P1D", "c:2P2D"));
}

TEST_F(RolloutTest, TurningSurgeOffFreesARolloutThatFoundNoRoom) {
  LimitPods(5);
  Serve(1, 2);
  UseImage("b");
  EXPECT_THAT(Course(), ElementsAre("a:1P2D b:1P1D"));
  spec()["rollout"]["maxSurge"] = 0;
  EXPECT_EQ(Course().back(), "b:1P2D");
}

TEST_F(RolloutTest, AScaleDownKeepsTheInstancesThatServe) {
  Serve(1, 3);
  LimitPods(5);
  Evict(ADecodePodOf("a"));
  ASSERT_TRUE(Settle());
  const PodMap before = pods();
  spec()["decode"]["replicas"] = 2;
  ASSERT_TRUE(Settle());
  for (const auto& [name, pod] : before) {
    EXPECT_EQ(pods().contains(name), pod.ready_since.has_value()) << name;
  }

  const std::string unready = ADecodePodOf("a");
  ChangePod(unready, [](ObservedPod& pod) { pod.ready_since.reset(); });
  spec()["decode"]["replicas"] = 1;
  Hear();
  Pass();
  EXPECT_EQ(Instances(), "a:1P1D");
  EXPECT_TRUE(pods().at(unready).meta.deleting);
}

TEST_F(RolloutTest, WhenANewInstanceTakesTheDevicesOfALostOneTheRolloutGoesThrough) {
  LimitPods(3);
  Serve(1, 1);
  UseImage("b");
  ASSERT_TRUE(Settle());
  Evict(ADecodePodOf("a"));
  Hear();
  Pass();
  FinishDrains();
  Start(OneOf("b", "decode"));
  ASSERT_TRUE(Settle());
  Wait(kPlacementPatience);
  EXPECT_EQ(Course().back(), "b:1P1D");
}

TEST_F(RolloutTest, APodLeftOnADeadNodeBringsNoOldSpecBack) {
  Serve(1, 1);
  const std::string old_hash = OneOf("a", "decode").template_hash;
  ChangePod(ADecodePodOf("a"), [&](ObservedPod& pod) { pod.node_lost_since = world().now; });
  ASSERT_TRUE(Settle());
  spec()["decode"]["config"]["threads"] = 3;
  ASSERT_TRUE(Settle());
  Wait(std::chrono::hours(1));
  Evict(ADecodePodOf("a"));
  Hear();
  Pass();
  EXPECT_EQ(Instances(), "a:1P1D");
  EXPECT_NE(OneOf("a", "decode").template_hash, old_hash);
}

TEST_F(RolloutTest, ScalingMidwayAddsNewInstancesAndRemovesOldOnes) {
  Serve(2, 4);
  UseImage("b");
  Round();
  spec()["decode"]["replicas"] = 6;
  Pass();
  EXPECT_EQ(Instances(), "a:2P4D b:1P3D");
  spec()["decode"]["replicas"] = 3;
  Round();
  EXPECT_EQ(Instances(), "a:1P1D b:1P3D");
}

TEST_F(RolloutTest, AnEditToOneRoleLeavesTheOtherAlone) {
  Serve(2, 2);
  const PodMap before = pods();
  spec()["decode"]["config"]["threads"] = 3;
  ASSERT_TRUE(Settle());
  for (const auto& [name, pod] : before) {
    EXPECT_EQ(pods().contains(name), pod.Label(render::kRoleLabel) != "decode") << name;
  }
}

}  // namespace
}  // namespace tandem::plan::testing
