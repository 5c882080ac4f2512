#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <span>

#include "agent/health/health.h"

namespace tandem::agent {

// A leader's account of its instance: each rank's state, and the failures with what they caused.
// Any thread may use it.
class Ledger {
 public:
  static constexpr size_t kMaxFailures = 16;

  // `on_change` follows each change of the standing. The registry must outlive this.
  Ledger(const Topology& topology, prometheus::Registry& registry, std::function<void()> on_change);

  // In the order of the pod's ranks.
  void SetDevices(uint32_t pod, std::span<const std::string> device_ids);
  // The rank itself, and those of its pod that are bound to the same device.
  [[nodiscard]] std::vector<uint32_t> RanksOnDeviceOf(uint32_t rank) const;

  // A group goes through these in order, for each of its epochs. It may fail before it serves.
  void Launch(uint32_t group, uint64_t epoch);
  void Observe(const v1::GroupNews::Running& running);
  void Serve(uint32_t group, std::span<const v1::ModelShare> shares, Duration load_time);
  // It stops serving to load again, in the same epoch. Serve or Fail follows.
  void Reload(uint32_t group);
  // One fault that stops several groups is one failure.
  void Fail(uint32_t group, const v1::Fault& fault);
  void Bury(uint32_t group, std::span<const v1::RankEnding> endings);

  // The first reason stays.
  void GiveUp(const std::string& reason);

  [[nodiscard]] v1::Standing standing() const;
  // With the standing, the ranks, the failures and why it has given up.
  [[nodiscard]] EngineHealth Describe() const;

 private:
  using CountersByCause = std::map<int, prometheus::Counter*>;

  struct Stoppage {
    uint64_t failure_id = 0;
    v1::Fault::Cause cause{};
  };

  struct Entry {
    FailureRecord record;
    TimePoint noticed;
    // Those that it has stopped, and those of them that do not serve yet.
    std::set<uint32_t> groups;
    std::set<uint32_t> groups_down;
  };

  // These need `mutex_` held.
  [[nodiscard]] v1::Standing Standing() const;
  Entry& EntryFor(uint32_t group, const v1::Fault& fault);
  void ObserveLane(const v1::LaneVitals& lane);
  void SetState(uint32_t rank, RankState state);

  const Topology topology_;
  const std::function<void()> on_change_;
  // By rank, and by cause.
  std::vector<prometheus::Gauge*> up_metrics_;
  std::vector<CountersByCause> restart_metrics_;
  CountersByCause failure_metrics_;

  mutable std::mutex mutex_;
  std::vector<RankHealth> ranks_;
  std::set<uint32_t> groups_that_have_served_;
  // The first and the latest.
  std::deque<Entry> failures_;
  // By group: what last stopped it.
  std::map<uint32_t, Stoppage> stopped_by_;
  std::string given_up_;
};

}  // namespace tandem::agent
