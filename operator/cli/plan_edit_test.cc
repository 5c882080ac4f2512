#include "operator/cli/plan_edit.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "operator/plan/testing/world.h"

namespace tandem::cli {
namespace {

using nlohmann::json;
using plan::testing::World;

api::PDDeployment DeploymentOf(const World& world) {
  return api::ParsePDDeployment(world.deployment).deployment.value();
}

int RanksHeld(World& world) {
  const plan::Observed observed = world.Observe();
  int ranks = 0;
  for (const plan::ObservedPod& pod : observed.pods) {
    ranks += pod.place->life.role == api::Role::kRouter ? 0 : observed.RanksOf(pod);
  }
  return ranks;
}

// Runs the operator's planner to the end. Deleted pods stay until it has nothing else to do.
int MostRanksHeld(World& world) {
  constexpr int kEnoughRounds = 30;
  world.pods_linger = true;
  int most = 0;
  for (int round = 0; round < kEnoughRounds; ++round) {
    world.Settle();
    most = std::max(most, RanksHeld(world));
    const auto is_deleted = [](const auto& entry) { return kube::MetaOf(entry.second).deleting; };
    if (std::erase_if(world.pods(), is_deleted) == 0) {
      return most;
    }
  }
  ADD_FAILURE() << "the rollout never ended";
  return most;
}

// Settles a deployment of 8 ranks, then edits it. Returns what `tandem plan` says of that.
std::string Edit(World& world, const char* patch) {
  world.spec()["prefill"]["replicas"] = 2;
  world.spec()["decode"] = {{"replicas", 3}, {"parallelism", {{"dp", 2}}}};
  world.Settle();
  const api::PDDeployment running = DeploymentOf(world);
  world.spec().merge_patch(json::parse(patch));
  return DescribeEdit(running, DeploymentOf(world));
}

TEST(PlanOfAPartition, RestartsNothingIfANewRevisionWouldLackARole) {
  World world;
  const std::string report = Edit(world, R"({"maxSeqLen": 128, "rollout": {"partition": 2}})");
  EXPECT_THAT(report, testing::Not(testing::HasSubstr("restarts")));
  EXPECT_EQ(MostRanksHeld(world), 8);
}

TEST(PlanOfANewScaler, StartsOneInstanceOfARoleThatHadNone) {
  World world;
  world.spec()["decode"]["replicas"] = 0;
  const api::PDDeployment running = DeploymentOf(world);
  world.spec()["decode"]["replicas"] = 1;
  const std::string by_hand = DescribeEdit(running, DeploymentOf(world));
  world.spec()["decode"].erase("replicas");
  api::PDDeployment edited = DeploymentOf(world);
  KeepScaledCounts(running.spec, edited.spec);
  EXPECT_EQ(DescribeEdit(running, edited), by_hand);
}

class PlanOfAnEdit : public testing::TestWithParam<const char*> {};

TEST_P(PlanOfAnEdit, NamesThePeakThatTheOperatorReaches) {
  World world;
  const std::string report = Edit(world, GetParam());
  EXPECT_THAT(report,
              testing::HasSubstr(fmt::format("holds up to {} ranks", MostRanksHeld(world))));
}

INSTANTIATE_TEST_SUITE_P(
    Edits, PlanOfAnEdit,
    testing::Values(R"({"maxSeqLen": 128})", R"({"maxSeqLen": 128, "rollout": {"maxSurge": 0}})",
                    R"({"maxSeqLen": 128, "rollout": {"maxSurge": "100%"}})",
                    R"({"maxSeqLen": 128, "rollout": {"maxSurge": 2, "partition": 1}})",
                    R"({"maxSeqLen": 128, "prefill": {"replicas": 4}, "decode": {"replicas": 4},
                        "rollout": {"partition": 2}})",
                    R"({"decode": {"parallelism": {"dp": 1}}})",
                    R"({"decode": {"parallelism": {"dp": 4}, "replicas": 2}})",
                    R"({"decode": {"parallelism": {"dp": 4}}, "prefill": {"replicas": 3}})"));

}  // namespace
}  // namespace tandem::cli
