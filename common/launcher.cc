#include "common/launcher.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "common/text.h"

namespace tandem {
namespace {

struct Convention {
  const char* launcher;
  const char* rank;
  const char* size;
  const char* local_rank;
  const char* local_size;
  std::array<const char*, 2> job;
};

// One launcher may start another, so the innermost comes first. A Slurm batch script has
// SLURM_NTASKS though it is one process; only srun's tasks have the variable here.
constexpr std::array kConventions = {
    Convention{"torchrun",
               "RANK",
               "WORLD_SIZE",
               "LOCAL_RANK",
               "LOCAL_WORLD_SIZE",
               {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"}},
    Convention{"mpirun",
               "OMPI_COMM_WORLD_RANK",
               "OMPI_COMM_WORLD_SIZE",
               "OMPI_COMM_WORLD_LOCAL_RANK",
               "OMPI_COMM_WORLD_LOCAL_SIZE",
               {"PMIX_NAMESPACE", ""}},
    Convention{"srun",
               "SLURM_PROCID",
               "SLURM_STEP_NUM_TASKS",
               "SLURM_LOCALID",
               "SLURM_STEP_TASKS_PER_NODE",
               {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
    Convention{"mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", {"", ""}},
};

constexpr size_t kMaxQuotedBytes = 64;

// Slurm writes "4(x2),3" for the tasks on each node, of which this takes the first and largest.
Result<uint32_t> ReadNumber(const GetVariable& get, const char* name, uint32_t otherwise) {
  const char* value = get(name);
  if (value == nullptr) {
    return otherwise;
  }
  const std::string_view whole = value;
  const std::string_view text = whole.substr(0, whole.find_first_of("(,"));
  uint32_t number = 0;
  const auto read = std::from_chars(text.data(), text.data() + text.size(), number);
  if (read.ec != std::errc() || read.ptr != text.data() + text.size()) {
    return Error{Code::kInvalidArgument, fmt::format("{} is \"{}\", which is not a number", name,
                                                     Abbreviate(whole, kMaxQuotedBytes))};
  }
  return number;
}

Result<LauncherPlace> ReadPlace(const GetVariable& get, const Convention& names) {
  LauncherPlace place{.launcher = names.launcher, .size_variable = names.size};
  TANDEM_ASSIGN_OR_RETURN(place.rank, ReadNumber(get, names.rank, 0));
  TANDEM_ASSIGN_OR_RETURN(place.size, ReadNumber(get, names.size, 1));
  TANDEM_ASSIGN_OR_RETURN(place.local_rank, ReadNumber(get, names.local_rank, place.rank));
  TANDEM_ASSIGN_OR_RETURN(place.local_size, ReadNumber(get, names.local_size, place.size));
  if (place.rank >= place.size) {
    return Error{Code::kInvalidArgument, fmt::format("{} is {}, but {} is only {}", names.rank,
                                                     place.rank, names.size, place.size)};
  }
  place.local_size = std::max(place.local_size, place.local_rank + 1);
  for (const char* name : names.job) {
    if (const char* value = get(name)) {
      place.job += fmt::format("{}{}", place.job.empty() ? "" : ".", value);
    }
  }
  return place;
}

}  // namespace

Result<std::optional<LauncherPlace>> FindLauncher(const GetVariable& get) {
  for (const Convention& names : kConventions) {
    if (get(names.rank) != nullptr && get(names.size) != nullptr) {
      TANDEM_ASSIGN_OR_RETURN(LauncherPlace place, ReadPlace(get, names));
      return place.size > 1 ? std::optional(std::move(place)) : std::nullopt;
    }
  }
  return std::optional<LauncherPlace>();
}

Status RefuseLauncher(const std::string& program) {
  const Result<std::optional<LauncherPlace>> found = FindLauncher(std::getenv);
  if (!found.ok() || !*found) {
    return {};
  }
  const LauncherPlace& place = **found;
  return Error{Code::kFailedPrecondition,
               fmt::format("{} cannot serve as one of {} processes of {} ({} is set), since Tandem "
                           "starts its ranks itself. To serve, run `tandem up` once or apply a "
                           "PDDeployment; under a launcher, run `tandem-worker generate`",
                           program, place.size, place.launcher, place.size_variable)};
}

}  // namespace tandem
