#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <vector>

#include "agent/executor/executor.h"
#include "agent/executor/pod_host.h"

namespace tandem::agent {

// One epoch of a group, as the leader sees it: an executor for its ranks, what their pods report,
// and why it ended. Any thread may use it.
class GroupLife final : private RankHost {
 public:
  // `pods` reaches all the instance's pods, and must outlive every call to the executor.
  GroupLife(const Topology& topology, uint32_t group, uint64_t epoch, Duration hang_timeout,
            PodHost& pods);

  [[nodiscard]] uint64_t epoch() const { return epoch_; }
  [[nodiscard]] Executor& executor() { return executor_; }

  void Order(v1::GroupOrder::Goal goal);

  // Ends the life if a rank has hung.
  void OnRunning(uint32_t pod, const v1::GroupNews::Running& running);
  void OnGone(uint32_t pod, const v1::GroupNews::Gone& gone);

  // Both end the life, and fail its calls. The reason given to Abandon counts only if no fault
  // explains it.
  void Fail(const v1::Fault& fault);
  void Abandon(const v1::Fault& reason);

  // Once the life has ended: why. See Executor::Verdict.
  v1::Fault Verdict(Duration patience);

  // False if the life has ended first. The timeout ends it.
  [[nodiscard]] bool AwaitLaunch(Duration timeout);
  // The endings of the ranks whose pods are still there.
  Result<std::vector<v1::RankEnding>> AwaitGone(Duration timeout, const std::stop_token& stop);

 private:
  Status Send(RankRange ranks, v1::RankRequest& request, TimePoint deadline) override;
  void End(const std::string& reason);

  const Topology topology_;
  const uint32_t group_;
  const uint64_t epoch_;
  const Duration hang_timeout_;
  PodHost& pods_;
  Executor executor_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::set<uint32_t> pods_not_launched_;
  std::set<uint32_t> pods_not_gone_;
  // By place in the group.
  std::vector<v1::RankVitals> vitals_;
  std::vector<v1::RankEnding> endings_;
  bool ended_ = false;
  std::optional<v1::Fault> abandoned_for_;
};

}  // namespace tandem::agent
