#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "agent/engine/pod/local_pod.h"
#include "agent/rpc/relays.h"

namespace tandem::agent {

// A pod's part of each group of the native engine's ranks.
class PodRanks final : public LocalPod {
 public:
  // `wake` asks for a call to Supervise. The configuration and the listener must outlive this.
  PodRanks(const v1::NativeConfig& config, uint32_t pod, std::vector<Placement> placements,
           PodListener& listener, std::function<void()> wake);
  ~PodRanks() override;

  void Order(const v1::GroupOrder& order) override;
  Status Send(uint64_t epoch, RankRange ranks, v1::RankRequest& request,
              TimePoint deadline) override;

  Status Introduce(v1::Registration& registration) override;
  void Supervise() override;
  void Stop() override;
  [[nodiscard]] std::vector<RankHealth> Describe() const override;
  Relays* relays() override { return &relays_; }

  // In the order of the ranks.
  [[nodiscard]] std::vector<std::string> devices() const;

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
