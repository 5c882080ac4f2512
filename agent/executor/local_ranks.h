#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "agent/executor/rank_host.h"
#include "agent/executor/rank_process.h"
#include "agent/shm/link.h"
#include "proto/config.pb.h"

namespace tandem::agent {

// One epoch of one group's ranks in this pod, as child processes. Any thread may call Send; the
// rest is for the one that launches them. Nothing blocks.
class LocalRanks final : public RankHost {
 public:
  // By the rank that is not the root.
  using Links = std::map<uint32_t, shm::Link>;

  // The listener must outlive this.
  LocalRanks(RankRange ranks, RankListener& listener) : ranks_(ranks), listener_(listener) {}

  // Once, before Send, with a placement for each rank. It gives the links of which only one end is
  // in this pod, which someone must relay. A rank that cannot be launched is a fault.
  Links Launch(const v1::NativeConfig& config, std::span<const Placement> placements);

  Status Send(RankRange ranks, v1::RankRequest& request, TimePoint deadline) override;

  // Also tells the listener of ranks that have exited.
  v1::GroupNews::Running Examine();

  void AskToStop();
  // Nothing while any process is left.
  std::optional<v1::GroupNews::Gone> Endings();

 private:
  Status LaunchRank(const v1::NativeConfig& config, uint32_t rank, const Placement& placement,
                    Links& links);

  const RankRange ranks_;
  RankListener& listener_;
  // By rank, up to the first that could not be launched.
  std::vector<std::unique_ptr<RankProcess>> processes_;
};

}  // namespace tandem::agent
