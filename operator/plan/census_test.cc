// Instances of several pods.
#include <gmock/gmock.h>

#include "operator/api/testing/ascend.h"
#include "operator/plan/testing/world.h"
#include "operator/render/labels.h"

namespace tandem::plan::testing {
namespace {

using api::Role;
using nlohmann::json;

// One prefill instance of 2 pods, two decode instances of 4, and a router.
World Serving() {
  World world;
  world.spec() = api::testing::AscendObject("decode: {replicas: 2}")["spec"];
  world.Settle();
  return world;
}

std::string DecodeCounts(const json& status) {
  const json& counts = status.at("decode");
  return json::array({counts["replicas"], counts["readyReplicas"], counts["updatedReplicas"]})
      .dump();
}

TEST(Instances, AreReadyOnlyWhenAllTheirPodsAre) {
  World world = Serving();
  EXPECT_EQ(world.pods().size(), 11U);
  EXPECT_EQ(DecodeCounts(world.Publish().status), "[2,2,2]");
  world.Pod(Role::kDecode, 0, 3).erase("status");
  EXPECT_EQ(DecodeCounts(world.Publish().status), "[2,1,2]");
  EXPECT_EQ(world.Verdict("Available"), "True Serving");
  world.Pod(Role::kDecode, 1, 1).erase("status");
  EXPECT_THAT(world.Publish().status.dump(), ::testing::HasSubstr("0 of 2 decode instances"));
  EXPECT_EQ(world.Verdict("Available"), "False Starting");
}

TEST(Instances, GetBackTheirOneLeader) {
  World world = Serving();
  world.Pod(Role::kDecode, 1, 1)["metadata"]["labels"][render::kLeaderLabel] = "true";
  EXPECT_EQ(world.Pass().actions.size(), 1U);
  for (int member = 0; member < 4; ++member) {
    EXPECT_EQ(world.Pod(Role::kDecode, 1, member)["metadata"]["labels"][render::kLeaderLabel],
              member == 0 ? "true" : "false");
  }
}

TEST(Instances, AreReplacedWhole) {
  World world = Serving();
  world.spec()["decode"]["podsPerReplica"] = 8;
  world.Pass();
  EXPECT_EQ(DecodeCounts(world.Publish().status), "[3,2,1]");
  const auto pods_after_ready = [&](int members) {
    for (int member = 0; member < members; ++member) {
      world.MakeReady(world.Pod(Role::kDecode, 0, member));
    }
    world.now += kHandoverDelay;
    world.Pass();
    return world.pods().size();
  };
  EXPECT_EQ(pods_after_ready(7), 11U + 8);
  EXPECT_EQ(pods_after_ready(8), 11U + 8 - 4);
  world.Settle();
  EXPECT_EQ(world.pods().size(), 3U + 16);
}

TEST(Instances, AreStillCountedUnderARefusedSpec) {
  World world = Serving();
  EXPECT_EQ(
      DecodeCounts(PlanRefusedStatus(world.deployment, "x", world.Observe(), world.now).status),
      "[2,2,0]");
}

}  // namespace
}  // namespace tandem::plan::testing
