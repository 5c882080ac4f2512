#pragma once

#include <map>
#include <memory>
#include <vector>

#include "agent/executor/rank_host.h"
#include "agent/executor/rank_process.h"
#include "agent/shm/link.h"
#include "proto/config.pb.h"

namespace tandem::agent {

// One pod's ranks, as child processes. The thread that launches them must last as long as they do,
// and alone calls Supervise and Stop.
class LocalRanks final : public RankHost {
 public:
  // By the rank that is not the root.
  using Links = std::map<uint32_t, shm::Link>;

  // The listener must outlive this.
  static Result<std::unique_ptr<LocalRanks>> Launch(const v1::NativeConfig& config, uint32_t pod,
                                                    RankListener& listener);

  Status Send(RankRange ranks, v1::RankRequest& request, TimePoint deadline) override;

  // In the order of the ranks.
  [[nodiscard]] std::vector<pid_t> pids() const;
  // From 0 to 1, of the slowest rank.
  [[nodiscard]] float load_progress() const;
  // The links of which only one end is in this pod. Someone must relay them.
  [[nodiscard]] const Links& open_links() const { return links_; }

  // Tells the listener of ranks that have exited.
  void Supervise();
  void Stop();

 private:
  explicit LocalRanks(RankRange ranks) : ranks_(ranks) {}

  Result<std::vector<int>> MakeLinks(const Topology& topology, uint32_t rank);

  const RankRange ranks_;
  Links links_;
  std::vector<std::unique_ptr<RankProcess>> processes_;
};

}  // namespace tandem::agent
