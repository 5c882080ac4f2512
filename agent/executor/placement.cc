#include "agent/executor/placement.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "agent/executor/topology.h"

namespace tandem::agent {
namespace {

// The value of the visibility variable for each rank.
Result<std::vector<std::string>> ListDevices(const std::string& variable, uint32_t ranks,
                                             const Environment& pod_environment) {
  std::vector<std::string> devices;
  const auto given = pod_environment.find(variable);
  if (given == pod_environment.end()) {
    for (uint32_t index = 0; index < ranks; ++index) {
      devices.push_back(std::to_string(index));
    }
    return devices;
  }
  std::string list = given->second;
  std::ranges::replace(list, ',', ' ');
  std::istringstream entries(list);
  for (std::string entry; entries >> entry;) {
    devices.push_back(entry);
  }
  if (devices.size() < ranks) {
    return Error{
        Code::kFailedPrecondition,
        fmt::format("{} is \"{}\", so the pod has {} of the {} devices that its ranks need",
                    variable, given->second, devices.size(), ranks)};
  }
  return devices;
}

}  // namespace

Result<std::vector<Placement>> PlaceRanks(const v1::NativeConfig& config, uint32_t first_rank,
                                          uint32_t cpus, const Environment& pod_environment) {
  const uint32_t ranks = Topology::Of(config).ranks_per_pod;
  // Equal shares, because a group is as fast as its slowest rank.
  const uint32_t share = std::max(1U, cpus / ranks);
  const uint32_t threads = config.threads() > 0 ? std::min(config.threads(), share) : share;
  Environment common = {
      // BLAS libraries have threads of their own, by default one for each of the node's cores.
      {"OMP_NUM_THREADS", std::to_string(threads)},
      // After a step, LLVM's OpenMP threads spin for 200 ms, on cores that others may need. One
      // millisecond still bridges the gap between two steps.
      {"KMP_BLOCKTIME", "1"},
  };
  std::erase_if(common, [&](const auto& entry) { return pod_environment.contains(entry.first); });

  std::vector<Placement> placements(ranks, {.threads = threads, .environment = common});
  for (uint32_t index = 0; index < ranks; ++index) {
    placements[index].environment["TANDEM_RANK"] = std::to_string(first_rank + index);
  }
  if (const std::string& variable = config.device_variable(); !variable.empty()) {
    TANDEM_ASSIGN_OR_RETURN(const auto devices, ListDevices(variable, ranks, pod_environment));
    for (uint32_t index = 0; index < ranks; ++index) {
      placements[index].device = devices[index];
      placements[index].environment[variable] = devices[index];
    }
  }
  return placements;
}

Environment OwnEnvironment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const size_t equals = text.find('='); equals != std::string_view::npos) {
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return environment;
}

}  // namespace tandem::agent
