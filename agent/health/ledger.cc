#include "agent/health/ledger.h"

#include <algorithm>

namespace tandem::agent {
namespace {

bool Blames(const v1::Fault& fault, uint32_t rank) {
  return std::ranges::count(fault.ranks(), rank) > 0;
}

bool IsSame(const v1::Fault& left, const v1::Fault& right) {
  return left.message() == right.message() && std::ranges::equal(left.ranks(), right.ranks());
}

}  // namespace

Ledger::Ledger(const Topology& topology, prometheus::Registry& registry,
               std::function<void()> on_change)
    : topology_(topology), on_change_(std::move(on_change)) {
  auto& up = prometheus::BuildGauge()
                 .Name("tandem_agent_rank_up")
                 .Help("1 while the rank's group serves.")
                 .Register(registry);
  auto& restarts =
      prometheus::BuildCounter()
          .Name("tandem_agent_rank_restarts_total")
          .Help("Times that the rank was started again, by the reason of whoever failed.")
          .Register(registry);
  auto& failures = prometheus::BuildCounter()
                       .Name("tandem_agent_rank_failures_total")
                       .Help("Failures that no other caused.")
                       .Register(registry);
  for (const uint32_t rank : topology.all().List()) {
    ranks_.push_back(RankHealth::At(topology, rank));
    up_metrics_.push_back(&up.Add({{"rank", std::to_string(rank)}}));
    restart_metrics_.emplace_back();
  }
  // All from the start, since Prometheus cannot see a series rise from nothing.
  for (int cause = v1::Fault::Cause_MIN; cause <= v1::Fault::Cause_MAX; ++cause) {
    const std::string reason = ReasonOf(static_cast<v1::Fault::Cause>(cause));
    failure_metrics_[cause] = &failures.Add({{"reason", reason}});
    for (const uint32_t rank : topology.all().List()) {
      restart_metrics_[rank][cause] =
          &restarts.Add({{"rank", std::to_string(rank)}, {"reason", reason}});
    }
  }
}

void Ledger::SetDevices(uint32_t pod, std::span<const std::string> device_ids) {
  const std::lock_guard lock(mutex_);
  for (uint32_t rank = topology_.Pod(pod).first; const std::string& device_id : device_ids) {
    ranks_[rank++].device_id = device_id;
  }
}

std::vector<uint32_t> Ledger::RanksOnDeviceOf(uint32_t rank) const {
  std::vector<uint32_t> ranks = topology_.Pod(topology_.PodOf(rank)).List();
  const std::lock_guard lock(mutex_);
  const std::string& device_id = ranks_[rank].device_id;
  std::erase_if(ranks, [&](uint32_t other) {
    return other != rank && (device_id.empty() || ranks_[other].device_id != device_id);
  });
  return ranks;
}

void Ledger::Launch(uint32_t group, uint64_t epoch) {
  const std::lock_guard lock(mutex_);
  for (const uint32_t rank : topology_.Group(group).List()) {
    RankHealth& health = ranks_[rank];
    if (std::exchange(health.epoch, epoch) != 0) {
      ++health.restarts;
      restart_metrics_[rank].at(stopped_by_[group].cause)->Increment();
    }
    SetState(rank, RankState::kLoading);
  }
}

void Ledger::Observe(const v1::GroupNews::Running& running) {
  const std::lock_guard lock(mutex_);
  for (const v1::RankVitals& vitals : running.ranks()) {
    RankHealth& health = ranks_[vitals.rank()];
    health.pid = vitals.pid();
    health.load_progress = vitals.load_progress();
    if (!vitals.device_id().empty()) {
      health.device_id = vitals.device_id();
    }
    health.vitals = vitals;
  }
  for (const v1::LaneVitals& lane : running.lanes()) {
    ObserveLane(lane);
  }
}

void Ledger::ObserveLane(const v1::LaneVitals& lane) {
  for (const uint32_t rank : RankRange{lane.first_rank(), lane.rank_count()}.List()) {
    std::optional<v1::LaneVitals>& own = ranks_[rank].lane;
    if (lane.has_load()) {
      own = lane;
    } else if (own && lane.stalled_milliseconds() > own->stalled_milliseconds()) {
      own->set_stalled_milliseconds(lane.stalled_milliseconds());
    }
  }
}

void Ledger::Serve(uint32_t group, std::span<const v1::ModelShare> shares, Duration load_time) {
  const std::lock_guard lock(mutex_);
  for (uint32_t rank = topology_.Group(group).first; const v1::ModelShare& share : shares) {
    ranks_[rank].device = share.device();
    ranks_[rank].weight_bytes = share.weight_bytes();
    SetState(rank++, RankState::kReady);
  }
  groups_that_have_served_.insert(group);
  for (Entry& entry : failures_) {
    if (entry.groups_down.erase(group) > 0 && entry.groups_down.empty()) {
      entry.record.recovery_time = Now() - entry.noticed;
      entry.record.load_time = load_time;
    }
  }
  on_change_();
}

void Ledger::Reload(uint32_t group) {
  const std::lock_guard lock(mutex_);
  for (const uint32_t rank : topology_.Group(group).List()) {
    SetState(rank, RankState::kLoading);
  }
  on_change_();
}

void Ledger::Fail(uint32_t group, const v1::Fault& fault) {
  const std::lock_guard lock(mutex_);
  Entry& entry = EntryFor(group, fault);
  entry.groups.insert(group);
  entry.groups_down.insert(group);
  stopped_by_[group] = {entry.record.id, fault.cause()};
  for (const uint32_t rank : topology_.Group(group).List()) {
    if (Blames(fault, rank)) {
      SetState(rank, RankState::kFailed);
    } else {
      SetState(rank, RankState::kStopped);
      entry.record.stopped_ranks.push_back(rank);
    }
  }
  std::ranges::sort(entry.record.stopped_ranks);
  on_change_();
}

Ledger::Entry& Ledger::EntryFor(uint32_t group, const v1::Fault& fault) {
  for (auto entry = failures_.rbegin(); entry != failures_.rend(); ++entry) {
    if (IsSame(entry->record.fault, fault) && !entry->groups.contains(group) &&
        !entry->groups_down.empty()) {
      return *entry;
    }
  }
  const RankHealth& blamed = ranks_[fault.ranks(0)];
  FailureRecord record{.id = failures_.empty() ? 1 : failures_.back().record.id + 1,
                       .time = std::chrono::system_clock::now(),
                       .fault = fault,
                       .pod = blamed.pod,
                       .device_id = blamed.device_id};
  if (failures_.size() == kMaxFailures) {
    failures_.erase(failures_.begin() + 1);
  }
  failure_metrics_.at(fault.cause())->Increment();
  return failures_.emplace_back(Entry{.record = std::move(record), .noticed = Now()});
}

void Ledger::Bury(uint32_t group, std::span<const v1::RankEnding> endings) {
  const std::lock_guard lock(mutex_);
  for (const uint32_t rank : topology_.Group(group).List()) {
    ranks_[rank].pid = 0;
    ranks_[rank].load_progress = 0;
    ranks_[rank].vitals.reset();
    ranks_[rank].lane.reset();
  }
  for (Entry& entry : failures_) {
    FailureRecord& record = entry.record;
    const auto ending = std::ranges::find(endings, record.fault.ranks(0), &v1::RankEnding::rank);
    if (record.id == stopped_by_[group].failure_id && ending != endings.end()) {
      record.ending = *ending;
    }
  }
}

void Ledger::GiveUp(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (given_up_.empty()) {
    given_up_ = reason;
  }
  on_change_();
}

v1::Standing Ledger::standing() const {
  const std::lock_guard lock(mutex_);
  return Standing();
}

v1::Standing Ledger::Standing() const {
  if (groups_that_have_served_.size() < topology_.groups) {
    return v1::STANDING_LOADING;
  }
  const size_t ready = std::ranges::count(ranks_, RankState::kReady, &RankHealth::state);
  if (ready == ranks_.size()) {
    return v1::STANDING_READY;
  }
  return ready > 0 ? v1::STANDING_DEGRADED : v1::STANDING_RECOVERING;
}

EngineHealth Ledger::Describe() const {
  const std::lock_guard lock(mutex_);
  EngineHealth health{.standing = Standing(), .ranks = ranks_, .given_up = given_up_};
  for (const Entry& entry : failures_) {
    health.failures.push_back(entry.record);
  }
  return health;
}

void Ledger::SetState(uint32_t rank, RankState state) {
  ranks_[rank].state = state;
  up_metrics_[rank]->Set(state == RankState::kReady ? 1 : 0);
}

}  // namespace tandem::agent
