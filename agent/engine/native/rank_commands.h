#pragma once

#include <vector>

#include "agent/engine/native/rank_group.h"
#include "agent/executor/executor.h"
#include "proto/config.pb.h"

// What a leader tells all of its instance's ranks.
namespace tandem::agent {

struct Loading {
  // By rank. kUnavailable blames a rank or its machine, and any other code the model.
  Result<std::vector<v1::ModelShare>> shares;
  std::vector<uint32_t> failed_ranks;
};

// Has every rank load its share, and then every group link and warm up, within the startup timeout.
Loading LoadRanks(const v1::AgentConfig& config, Executor& executor);

// The configuration, the executor and the metrics must outlive the groups.
Result<RankGroups> FormGroups(const v1::AgentConfig& config, Executor& executor,
                              std::span<const v1::ModelShare> shares, const NativeMetrics& metrics);

// Releases every rank that waits in an exchange, and logs whom it waited for.
void InterruptRanks(RankRange ranks, Executor& executor);

}  // namespace tandem::agent
