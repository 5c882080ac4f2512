#pragma once

#include <optional>
#include <vector>

#include "agent/engine/native/weights_check.h"
#include "agent/executor/executor.h"
#include "common/log.h"
#include "proto/config.pb.h"

// What a leader tells all the ranks of a group.
namespace tandem::agent {

struct Loading {
  // In the order of the ranks. kUnavailable blames a rank or its machine, and any other code the
  // model.
  Result<std::vector<v1::ModelShare>> shares;
  std::vector<uint32_t> failed_ranks;
};

struct LoadOptions {
  // The number under which the ranks warm up.
  uint64_t step = 0;
  std::optional<log::Level> log_level;
};

// Has every rank load its share, and then link and warm up, within the startup timeout.
Loading LoadRanks(const v1::AgentConfig& config, RankRange ranks, Executor& executor,
                  WeightsCheck& weights, const LoadOptions& options);

// For ranks that have no step in flight. Nothing if all have unloaded.
std::optional<v1::Fault> UnloadRanks(const v1::AgentConfig& config, RankRange ranks,
                                     Executor& executor);

// Releases every rank that waits in an exchange, and logs whom it waited for.
void InterruptRanks(RankRange ranks, Executor& executor);

}  // namespace tandem::agent
