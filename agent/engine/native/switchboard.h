#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "agent/engine/native/group_life.h"
#include "agent/engine/native/pod_ranks.h"
#include "agent/health/ledger.h"
#include "agent/rpc/followers.h"

namespace tandem::agent {

// Joins a leader's groups to its pods, its own among them. What a pod says goes to the group's
// current life, or nowhere if it is of another epoch. Any thread may use it.
class Switchboard final : private Followers::Listener, private PodHost {
 public:
  // The placements are of the leader's pod. The configuration and the ledger must outlive this.
  Switchboard(const v1::AgentConfig& config, const std::string& instance,
              std::vector<Placement> placements, Ledger& ledger, std::function<void()> wake);

  [[nodiscard]] Followers& followers() { return followers_; }
  [[nodiscard]] const Followers& followers() const { return followers_; }
  [[nodiscard]] PodRanks& own_ranks() { return own_ranks_; }

  // Makes the group's next life, under a new epoch. It launches nothing.
  std::shared_ptr<GroupLife> Begin(uint32_t group);

 private:
  void Order(const v1::GroupOrder& order) override;
  Status Send(uint64_t epoch, RankRange ranks, v1::RankRequest& request,
              TimePoint deadline) override;

  void OnReply(uint64_t epoch, uint32_t rank, v1::RankReply& reply) override;
  void OnNews(uint32_t pod, const v1::PodNews& news) override;
  void OnPodJoining(const v1::Registration& registration) override;
  void OnPodLost(uint32_t pod, const v1::Fault& fault) override;

  // These need `mutex_` held.
  void Hear(uint32_t pod, const v1::GroupNews& news, GroupLife& life);
  void FailOthersOnDevice(const v1::Fault& fault);

  const v1::AgentConfig& config_;
  const Topology topology_;
  Ledger& ledger_;

  // Held while a fault is passed on, so that all the groups that it stops hear it before another.
  std::mutex mutex_;
  uint64_t last_epoch_;
  // By group. Null before its first.
  std::vector<std::shared_ptr<GroupLife>> lives_;

  // Last, because their threads call this.
  Followers followers_;
  PodRanks own_ranks_;
};

}  // namespace tandem::agent
