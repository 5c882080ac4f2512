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
  std::array<const char*, 2> job = {"", ""};
  // Must be set too.
  const char* mark = rank;
  bool binds_cpus = true;
};

// One launcher may start another, so the innermost comes first. A Slurm batch script has
// SLURM_NTASKS though it is one process; only srun's tasks have the variable here. MPICH starts its
// proxies with srun, and srun may set the PMI variables too, but not MPICH's mark.
constexpr std::array kConventions = {
    Convention{.launcher = "torchrun",
               .rank = "RANK",
               .size = "WORLD_SIZE",
               .local_rank = "LOCAL_RANK",
               .local_size = "LOCAL_WORLD_SIZE",
               .job = {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"},
               .binds_cpus = false},
    Convention{.launcher = "mpirun",
               .rank = "OMPI_COMM_WORLD_RANK",
               .size = "OMPI_COMM_WORLD_SIZE",
               .local_rank = "OMPI_COMM_WORLD_LOCAL_RANK",
               .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE",
               .job = {"PMIX_NAMESPACE", ""}},
    Convention{.launcher = "mpirun",
               .rank = "PMI_RANK",
               .size = "PMI_SIZE",
               .local_rank = "MPI_LOCALRANKID",
               .local_size = "MPI_LOCALNRANKS",
               .mark = "MPI_LOCALNRANKS"},
    Convention{.launcher = "srun",
               .rank = "SLURM_PROCID",
               .size = "SLURM_STEP_NUM_TASKS",
               .local_rank = "SLURM_LOCALID",
               .local_size = "SLURM_STEP_TASKS_PER_NODE",
               .job = {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
};

constexpr size_t kMaxQuotedBytes = 64;

Result<uint32_t> ParseNumber(const char* name, std::string_view text) {
  uint32_t number = 0;
  const auto read = std::from_chars(text.data(), text.data() + text.size(), number);
  if (read.ec != std::errc() || read.ptr != text.data() + text.size()) {
    return Error{Code::kInvalidArgument, fmt::format("{} has \"{}\", which is not a number", name,
                                                     Abbreviate(text, kMaxQuotedBytes))};
  }
  return number;
}

// Slurm writes "4(x2),3" for three nodes. The others write this machine's count alone.
Result<uint32_t> ReadLocalSize(const GetVariable& get, const char* name) {
  const char* node_id = get("SLURM_NODEID");
  TANDEM_ASSIGN_OR_RETURN(uint32_t node, ParseNumber("SLURM_NODEID", node_id ? node_id : "0"));
  std::string_view rest = get(name);
  while (true) {
    const std::string_view entry = rest.substr(0, rest.find(','));
    const size_t times = entry.find("(x");
    uint32_t nodes = 1;
    if (times != std::string_view::npos) {
      TANDEM_ASSIGN_OR_RETURN(nodes,
                              ParseNumber(name, entry.substr(times + 2, entry.size() - times - 3)));
    }
    if (node < nodes || entry.size() == rest.size()) {
      return ParseNumber(name, entry.substr(0, times));
    }
    node -= nodes;
    rest.remove_prefix(entry.size() + 1);
  }
}

// A script may have copied only the rank and the size from another launcher's variables.
Status ReadLocalPlace(const GetVariable& get, std::string_view rank, LauncherPlace& place) {
  for (const Convention& names : kConventions) {
    if (get(names.rank) != nullptr && get(names.rank) == rank && get(names.local_rank) != nullptr &&
        get(names.local_size) != nullptr) {
      LauncherPlace::Local& local = place.local.emplace();
      TANDEM_ASSIGN_OR_RETURN(local.rank, ParseNumber(names.local_rank, get(names.local_rank)));
      TANDEM_ASSIGN_OR_RETURN(local.size, ReadLocalSize(get, names.local_size));
      if (local.rank >= local.size || local.size > place.size) {
        return Error{
            Code::kInvalidArgument,
            fmt::format("{} is {} and {} is {}, which cannot be with {} processes",
                        names.local_rank, local.rank, names.local_size, local.size, place.size)};
      }
      place.binds_cpus = names.binds_cpus;
      break;
    }
  }
  return {};
}

Result<std::optional<LauncherPlace>> ReadPlace(const GetVariable& get, const Convention& names) {
  LauncherPlace place{.launcher = names.launcher, .size_variable = names.size};
  TANDEM_ASSIGN_OR_RETURN(place.rank, ParseNumber(names.rank, get(names.rank)));
  TANDEM_ASSIGN_OR_RETURN(place.size, ParseNumber(names.size, get(names.size)));
  if (place.rank >= place.size) {
    return Error{Code::kInvalidArgument, fmt::format("{} is {}, but {} is only {}", names.rank,
                                                     place.rank, names.size, place.size)};
  }
  if (place.size == 1) {
    return std::optional<LauncherPlace>();
  }
  TANDEM_RETURN_IF_ERROR(ReadLocalPlace(get, get(names.rank), place));
  for (const char* name : names.job) {
    if (const char* value = get(name)) {
      place.job += fmt::format("{}{}", place.job.empty() ? "" : ".", value);
    }
  }
  return std::optional(std::move(place));
}

}  // namespace

Result<std::optional<LauncherPlace>> FindLauncher(const GetVariable& get) {
  for (const Convention& names : kConventions) {
    if (get(names.rank) != nullptr && get(names.size) != nullptr && get(names.mark) != nullptr) {
      return ReadPlace(get, names);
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
