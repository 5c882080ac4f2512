#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/engine/options.h"
#include "agent/executor/placement.h"
#include "common/launcher.h"
#include "offline/options.h"

namespace tandem::offline {

// An instance, and this process's part in it. Under a launcher each process is a pod of one rank.
struct Layout {
  // Without the model's path.
  v1::AgentConfig config;
  agent::PodIdentity pod;
  std::vector<agent::Placement> placements;
  // Nothing if this is the only process that has to be found.
  std::optional<HostPort> listen;
};

struct Machine {
  // Those that this process may use, and all.
  uint32_t usable_cpus = 1;
  uint32_t cpus = 1;
  agent::Environment environment;
};

// A process that has one rank runs it in a thread, with `in_process`.
Result<Layout> PlanLayout(const Options& options, const std::optional<LauncherPlace>& launcher,
                          const Machine& machine, const agent::RankMain& in_process);

}  // namespace tandem::offline
