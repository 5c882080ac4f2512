#include "agent/health/rank_metrics.h"

#include <set>

namespace tandem::agent {
namespace {

using metrics::Snapshot;
using Metric = Snapshot::Metric;
using std::to_string;

constexpr Metric kInfo = {"tandem_agent_rank_info", "Where the rank is. Always 1."};
constexpr Metric kState = {"tandem_agent_rank_state", "1 for the state that the rank is in."};
constexpr Metric kHeartbeatAge = {"tandem_agent_rank_heartbeat_age_seconds",
                                  "Since the rank, or its server, last gave a sign of life."};
constexpr Metric kProgressAge = {"tandem_agent_rank_progress_age_seconds",
                                 "Since the rank last got further. Zero while it has no work."};
constexpr Metric kWaiting = {"tandem_agent_rank_waiting", "1 while the rank waits for a peer."};
constexpr Metric kSteps = {"tandem_agent_rank_steps_total", "Steps that the rank has finished."};
constexpr Metric kStepTime = {"tandem_agent_rank_step_seconds_total", "Time spent in steps."};
constexpr Metric kWaitTime = {"tandem_agent_rank_wait_seconds_total",
                              "The part of the steps' time spent waiting for peers."};
constexpr Metric kBatched = {"tandem_agent_rank_batched_sequences_total",
                             "Sequences computed, summed over the steps."};
constexpr Metric kSequences = {"tandem_agent_rank_sequences", "Sequences that the rank holds."};
constexpr Metric kKvUsage = {"tandem_agent_rank_kv_usage_ratio", "The share of its KV in use."};
constexpr Metric kRingBytes = {"tandem_agent_rank_ring_bytes", "Unread bytes in the rank's rings."};
constexpr Metric kMemory = {"tandem_agent_rank_resident_memory_bytes",
                            "The host memory of the rank's process."};
constexpr Metric kLastFailure = {"tandem_agent_rank_last_failure_timestamp_seconds",
                                 "When the rank was last blamed for this reason."};
constexpr Metric kGivenUp = {"tandem_agent_given_up", "1 if some ranks will not be restarted."};
constexpr Metric kHangTimeout = {"tandem_agent_hang_timeout_seconds",
                                 "How long a rank may make no progress."};
// The native engine has these two in its registry.
constexpr Metric kQueued = {"tandem_agent_queued_sequences", "Sequences that wait for a KV slot."};
constexpr Metric kAdmitted = {"tandem_agent_admitted_sequences", "Sequences that hold a KV slot."};

constexpr double kMillisecond = 1e-3;
constexpr double kNanosecond = 1e-9;

Snapshot::Labels LabelsOf(const RankHealth& rank) {
  return {{"rank", to_string(rank.rank)}};
}

Snapshot::Labels With(Snapshot::Labels labels, const char* name, std::string value) {
  labels.push_back({name, std::move(value)});
  return labels;
}

Snapshot::Labels PlaceOf(const RankHealth& rank) {
  return With(With(LabelsOf(rank), "member", to_string(rank.pod)), "device", rank.device_id);
}

void DescribeState(const RankHealth& rank, Snapshot& snapshot) {
  const Snapshot::Labels in_group = With(PlaceOf(rank), "dp_rank", to_string(rank.dp_rank));
  snapshot.Add(kInfo, With(in_group, "tp_rank", to_string(rank.tp_rank)), 1);
  for (const RankState state :
       {RankState::kStopped, RankState::kLoading, RankState::kReady, RankState::kFailed}) {
    snapshot.Add(kState, With(LabelsOf(rank), "state", NameOf(state)), rank.state == state ? 1 : 0);
  }
}

void DescribeWork(const RankHealth& rank, const v1::RankVitals& vitals, Snapshot& snapshot) {
  const Snapshot::Labels labels = LabelsOf(rank);
  // A straggler shows only beside the ranks of its own group.
  const Snapshot::Labels in_group = With(labels, "dp_rank", to_string(rank.dp_rank));
  const v1::RankWork& work = vitals.work();
  snapshot.Add(kHeartbeatAge, labels, kMillisecond * vitals.silent_milliseconds());
  snapshot.Add(kProgressAge, labels, kMillisecond * vitals.stalled_milliseconds());
  snapshot.Add(kWaiting, labels, vitals.has_awaited_rank() ? 1 : 0);
  snapshot.Add(kSteps, in_group, work.steps());
  snapshot.Add(kStepTime, in_group, kNanosecond * work.step_nanoseconds());
  snapshot.Add(kWaitTime, in_group, kNanosecond * work.wait_nanoseconds());
  snapshot.Add(kBatched, in_group, work.batched_sequences());
  snapshot.Add(kSequences, labels, work.sequences());
  snapshot.Add(kKvUsage, labels, work.kv_usage());
  snapshot.Add(kRingBytes, With(labels, "direction", "to_rank"), work.ring_bytes_to_rank());
  snapshot.Add(kRingBytes, With(labels, "direction", "to_agent"), work.ring_bytes_to_agent());
  snapshot.Add(kMemory, labels, work.resident_bytes());
}

void DescribeLanes(const std::vector<RankHealth>& ranks, Snapshot& snapshot) {
  bool has_lanes = false;
  double queued = 0;
  double admitted = 0;
  for (const RankHealth& rank : ranks) {
    if (!rank.lane) {
      continue;
    }
    const Snapshot::Labels labels = LabelsOf(rank);
    const v1::LaneVitals::Load& load = rank.lane->load();
    snapshot.Add(kHeartbeatAge, labels, kMillisecond * rank.lane->silent_milliseconds());
    snapshot.Add(kProgressAge, labels, kMillisecond * rank.lane->stalled_milliseconds());
    snapshot.Add(kSequences, labels, load.running());
    snapshot.Add(kKvUsage, labels, load.kv_usage());
    if (rank.rank == rank.lane->first_rank()) {
      has_lanes = true;
      queued += load.waiting();
      admitted += load.running();
    }
  }
  if (has_lanes) {
    snapshot.Add(kQueued, {}, queued);
    snapshot.Add(kAdmitted, {}, admitted);
  }
}

void DescribeFailures(const EngineHealth& health, Snapshot& snapshot) {
  std::set<std::pair<uint32_t, std::string_view>> shown;
  for (auto record = health.failures.rbegin(); record != health.failures.rend(); ++record) {
    const char* reason = ReasonOf(record->fault.cause());
    for (const uint32_t rank : record->fault.ranks()) {
      if (shown.emplace(rank, reason).second) {
        snapshot.Add(kLastFailure, With(PlaceOf(health.ranks.at(rank)), "reason", reason),
                     ToSeconds(record->time.time_since_epoch()));
      }
    }
  }
}

}  // namespace

void DescribeRanks(const EngineHealth& health, Duration hang_timeout, Snapshot& snapshot) {
  for (const RankHealth& rank : health.ranks) {
    DescribeState(rank, snapshot);
    if (rank.vitals && rank.vitals->has_work()) {
      DescribeWork(rank, *rank.vitals, snapshot);
    }
  }
  DescribeLanes(health.ranks, snapshot);
  DescribeFailures(health, snapshot);
  snapshot.Add(kGivenUp, {}, health.given_up.empty() ? 0 : 1);
  snapshot.Add(kHangTimeout, {}, ToSeconds(hang_timeout));
}

}  // namespace tandem::agent
