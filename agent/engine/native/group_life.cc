#include "agent/engine/native/group_life.h"

#include <fmt/core.h>

#include "agent/health/diagnosis.h"

namespace tandem::agent {

GroupLife::GroupLife(const Topology& topology, uint32_t group, uint64_t epoch,
                     Duration hang_timeout, PodHost& pods)
    : topology_(topology),
      group_(group),
      epoch_(epoch),
      hang_timeout_(hang_timeout),
      pods_(pods),
      vitals_(topology.group_size) {
  executor_.Attach(*this);
  const std::vector<uint32_t> own_pods = topology.PodsOf(topology.Group(group));
  pods_not_launched_.insert(own_pods.begin(), own_pods.end());
  pods_not_gone_ = pods_not_launched_;
}

void GroupLife::Order(v1::GroupOrder::Goal goal) {
  v1::GroupOrder order;
  order.set_group(group_);
  order.set_epoch(epoch_);
  order.set_goal(goal);
  pods_.Order(order);
}

void GroupLife::OnRunning(uint32_t pod, const v1::GroupNews::Running& running) {
  std::unique_lock lock(mutex_);
  if (pods_not_launched_.erase(pod) > 0) {
    changed_.notify_all();
  }
  for (const v1::RankVitals& vitals : running.ranks()) {
    vitals_[vitals.rank() - topology_.Group(group_).first] = vitals;
  }
  const std::optional<v1::Fault> hang = ended_ ? std::nullopt : Diagnose(vitals_, hang_timeout_);
  lock.unlock();
  if (hang) {
    Fail(*hang);
  }
}

void GroupLife::OnGone(uint32_t pod, const v1::GroupNews::Gone& gone) {
  const std::lock_guard lock(mutex_);
  if (pods_not_gone_.erase(pod) > 0) {
    endings_.insert(endings_.end(), gone.ranks().begin(), gone.ranks().end());
    changed_.notify_all();
  }
}

void GroupLife::Fail(const v1::Fault& fault) {
  executor_.OnFault(fault);
  End(fault.message());
}

void GroupLife::Abandon(const v1::Fault& reason) {
  {
    const std::lock_guard lock(mutex_);
    abandoned_for_ = abandoned_for_.value_or(reason);
  }
  End(reason.message());
}

void GroupLife::End(const std::string& reason) {
  executor_.Close({Code::kUnavailable, reason});
  const std::lock_guard lock(mutex_);
  ended_ = true;
  changed_.notify_all();
}

v1::Fault GroupLife::Verdict(Duration patience) {
  const std::optional<v1::Fault> fault = executor_.Verdict(patience);
  const std::lock_guard lock(mutex_);
  return fault ? SpareWaiters(*fault, vitals_) : abandoned_for_.value();
}

bool GroupLife::AwaitLaunch(Duration timeout) {
  std::unique_lock lock(mutex_);
  if (changed_.wait_for(lock, timeout, [this] { return pods_not_launched_.empty() || ended_; })) {
    return !ended_;
  }
  const uint32_t pod = *pods_not_launched_.begin();
  lock.unlock();
  const std::vector<uint32_t> ranks = topology_.Group(group_).Intersect(topology_.Pod(pod)).List();
  Fail(MakeFault(v1::Fault::CAUSE_START, ranks,
                 fmt::format("pod {} did not launch {} within {:g} s", pod, NameRanks(ranks),
                             ToSeconds(timeout))));
  return false;
}

Result<std::vector<v1::RankEnding>> GroupLife::AwaitGone(Duration timeout,
                                                         const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (changed_.wait_for(lock, stop, timeout, [this] { return pods_not_gone_.empty(); })) {
    return endings_;
  }
  const uint32_t pod = *pods_not_gone_.begin();
  const std::vector<uint32_t> ranks = topology_.Group(group_).Intersect(topology_.Pod(pod)).List();
  return Error{Code::kUnavailable,
               fmt::format("a process of {} was still there {:g} s after it was told to stop",
                           NameRanks(ranks), ToSeconds(timeout))};
}

Status GroupLife::Send(RankRange ranks, v1::RankRequest& request, TimePoint deadline) {
  return pods_.Send(epoch_, ranks, request, deadline);
}

}  // namespace tandem::agent
