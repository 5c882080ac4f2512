#include "common/launcher.h"

#include <gmock/gmock.h>

#include <map>

namespace tandem {
namespace {

Result<std::optional<LauncherPlace>> Find(const std::map<std::string, std::string>& variables) {
  return FindLauncher([&](const char* name) {
    const auto found = variables.find(name);
    return found == variables.end() ? nullptr : found->second.c_str();
  });
}

TEST(FindLauncher, AProcessThatIsAloneHasNone) {
  EXPECT_FALSE(Find({}).value());
  EXPECT_FALSE(Find({{"RANK", "0"}, {"WORLD_SIZE", "1"}}).value());
  EXPECT_FALSE(Find({{"WORLD_SIZE", "8"}}).value());
  EXPECT_FALSE(Find({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}}).value());
}

TEST(FindLauncher, ReadsSlurmsCountsOfTasks) {
  const LauncherPlace place = Find({{"SLURM_PROCID", "9"},
                                    {"SLURM_STEP_NUM_TASKS", "11"},
                                    {"SLURM_LOCALID", "1"},
                                    {"SLURM_NODEID", "2"},
                                    {"SLURM_STEP_TASKS_PER_NODE", "4(x2),3"},
                                    {"SLURM_JOB_ID", "77"},
                                    {"SLURM_STEP_ID", "2"}})
                                  .value()
                                  .value();
  EXPECT_EQ(std::tuple(place.rank, place.size, place.local->rank, place.local->size, place.job),
            std::tuple(9, 11, 1, 3, "77.2"));
}

TEST(FindLauncher, TheInnermostCounts) {
  const auto place = Find(
      {{"SLURM_PROCID", "1"}, {"SLURM_STEP_NUM_TASKS", "2"}, {"RANK", "5"}, {"WORLD_SIZE", "8"}});
  EXPECT_EQ(place.value().value().launcher, "torchrun");
  EXPECT_FALSE(place.value().value().local);
  const auto mpich = Find({{"SLURM_PROCID", "0"},
                           {"SLURM_STEP_NUM_TASKS", "1"},
                           {"PMI_RANK", "2"},
                           {"PMI_SIZE", "4"},
                           {"MPI_LOCALRANKID", "2"},
                           {"MPI_LOCALNRANKS", "4"}});
  EXPECT_EQ(mpich.value().value().size, 4);
}

TEST(FindLauncher, NamesAVariableThatIsWrong) {
  EXPECT_THAT(Find({{"RANK", "x"}, {"WORLD_SIZE", "2"}}).error().message,
              testing::HasSubstr("RANK has \"x\""));
  EXPECT_EQ(Find({{"RANK", "2"}, {"WORLD_SIZE", "2"}}).error().message,
            "RANK is 2, but WORLD_SIZE is only 2");
}

}  // namespace
}  // namespace tandem
