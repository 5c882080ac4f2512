#pragma once

#include <deque>
#include <mutex>
#include <thread>

#include "agent/engine/native/serving_groups.h"

namespace tandem::agent {

// Carries out commands on an instance's ranks, one at a time, on a thread of its own.
class Commander final : public RankControl {
 public:
  // The groups must outlive this.
  Commander(const Topology& topology, ServingGroups& groups)
      : topology_(topology), groups_(groups) {}

  void SetAdapters(const AdapterOrder& order) override { groups_.SetAdapters(order); }
  void Submit(const Command& command) override;
  [[nodiscard]] std::string trace() const override;

  [[nodiscard]] std::vector<CommandRecord> records() const;

  // Returns when the command in hand has ended. Stop the groups' keepers first.
  void Stop() { thread_ = {}; }

 private:
  using Outcomes = std::vector<RankOutcome>;

  void Run(const Command& command, const std::stop_token& stop);
  Outcomes Reload();
  Outcomes Profile(const Command& command, const std::stop_token& stop);
  Outcomes SetLogLevel(log::Level level);
  // The same outcome for each of the group's ranks.
  void AddForAll(uint32_t group, const Result<std::string>& outcome, Outcomes& outcomes) const;

  const Topology topology_;
  ServingGroups& groups_;

  mutable std::mutex mutex_;
  // The latest, oldest first. At most one is not done.
  std::deque<CommandRecord> records_;
  std::string trace_;

  std::jthread thread_;
};

}  // namespace tandem::agent
