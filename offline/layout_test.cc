#include "offline/layout.h"

#include <gmock/gmock.h>

namespace tandem::offline {
namespace {

using testing::HasSubstr;

Result<Layout> Plan(const Options& options, const std::optional<LauncherPlace>& place,
                    const Machine& machine = {}) {
  return PlanLayout(options, place, machine, [](int, const std::vector<int>&) { return Status(); });
}

// Of two machines with four processes each.
LauncherPlace Place(uint32_t rank) {
  return {
      .launcher = "srun", .rank = rank, .size = 8, .local = {{rank % 4, 4}}, .binds_cpus = true};
}

TEST(PlanLayout, OnlyARankThatIsAloneInItsProcessIsAThread) {
  EXPECT_TRUE(Plan({}, std::nullopt)->placements.at(0).in_process);
  const Layout two = Plan({.tp = 2}, std::nullopt).value();
  EXPECT_FALSE(two.placements.at(1).in_process);
  EXPECT_FALSE(two.listen);
}

TEST(PlanLayout, ProcessesOnSeveralMachinesNeedToBeToldWhereToMeet) {
  EXPECT_THAT(Plan({}, Place(0)).error().message, HasSubstr("pass --rendezvous"));
  const Machine told = {.environment = {{"MASTER_ADDR", "first"}, {"MASTER_PORT", "29500"}}};
  EXPECT_EQ(Plan({}, Place(0), told)->listen, (HostPort{"", 22500}));
  EXPECT_EQ(Plan({}, Place(5), told)->pod.leader, (HostPort{"first", 22500}));
  const LauncherPlace vague = {.launcher = "torchrun", .rank = 1, .size = 2};
  EXPECT_EQ(Plan({}, vague, told)->pod.leader.host, "first");
  EXPECT_EQ(Plan({}, vague)->pod.leader.host, "127.0.0.1");
}

TEST(PlanLayout, TheLayoutMustUseEveryProcess) {
  const HostPort meeting = {"first", 1};
  EXPECT_EQ(Plan({.dp = 2, .rendezvous = meeting}, Place(0))->config.native().tp(), 4);
  EXPECT_THAT(Plan({.tp = 2, .rendezvous = meeting}, Place(0)).error().message,
              HasSubstr("srun has started 8 processes"));
}

TEST(PlanLayout, ALaunchedRankTakesItsShareOrWhatItWasGiven) {
  const Options options = {.device_variable = "GPUS", .rendezvous = {"first", 1}};
  const auto placed = [&](uint32_t usable_cpus, const std::string& devices) {
    const agent::Placement placement =
        Plan(options, Place(6), {usable_cpus, 32, {{"GPUS", devices}}})->placements.at(0);
    EXPECT_EQ(placement.environment.at("TANDEM_RANK"), "6");
    return std::pair(placement.threads, placement.device);
  };
  EXPECT_EQ(placed(32, "a,b,c,d"), std::pair(8U, std::string("c")));
  EXPECT_EQ(placed(2, "z"), std::pair(2U, std::string("z")));
}

TEST(PlanLayout, RanksThatAreNotBoundDivideTheCpusThatTheyMayUse) {
  const LauncherPlace place = {.launcher = "torchrun", .size = 4, .local = {{0, 4}}};
  EXPECT_EQ(Plan({}, place, {.usable_cpus = 8, .cpus = 128})->placements.at(0).threads, 2);
}

}  // namespace
}  // namespace tandem::offline
