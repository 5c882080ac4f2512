#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "agent/executor/pod_host.h"
#include "agent/health/health.h"
#include "agent/rpc/relays.h"

namespace tandem::agent {

// This pod's ranks, on a leader as on a follower. It keeps each group's as the last order says, and
// decides nothing. Supervise and Stop are for one thread.
class PodRanks final : public PodHost {
 public:
  // `wake` asks for a call to Supervise. The configuration and the listener must outlive this.
  PodRanks(const v1::NativeConfig& config, uint32_t pod, std::vector<Placement> placements,
           PodListener& listener, std::function<void()> wake);
  ~PodRanks() override;

  void Order(const v1::GroupOrder& order) override;
  Status Send(uint64_t epoch, RankRange ranks, v1::RankRequest& request,
              TimePoint deadline) override;

  // Launches and stops what the orders ask, and tells the listener the news.
  void Supervise();
  // Stops all, and waits until they are gone.
  void Stop();

  [[nodiscard]] Relays& relays() { return relays_; }
  // In the order of the ranks.
  [[nodiscard]] std::vector<std::string> devices() const;
  // As of the last Supervise. Only a leader knows which rank is to blame.
  [[nodiscard]] std::vector<RankHealth> Describe() const;

 private:
  class Crew;

  void Reconcile(const v1::GroupOrder& order, v1::PodNews& news);
  void Launch(const v1::GroupOrder& order);
  void Show(const v1::GroupOrder& order, const v1::GroupNews::Running& running);

  const v1::NativeConfig& config_;
  const Topology topology_;
  const uint32_t pod_;
  const std::vector<Placement> placements_;
  PodListener& listener_;
  const std::function<void()> wake_;
  Relays relays_;

  // The maps are all by group.
  mutable std::mutex mutex_;
  std::map<uint32_t, v1::GroupOrder> orders_;
  std::vector<RankHealth> health_;

  // Only the supervising thread changes this, so it reads without the lock.
  std::shared_mutex crews_mutex_;
  std::map<uint32_t, std::unique_ptr<Crew>> crews_;
  // That thread's own: the last epoch that it has reported gone.
  std::map<uint32_t, uint64_t> ended_epochs_;
};

}  // namespace tandem::agent
