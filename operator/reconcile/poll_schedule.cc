#include "operator/reconcile/poll_schedule.h"

#include <algorithm>

namespace tandem::reconcile {

void PollSchedule::AskSoon(const std::string& uid, const std::string& node, TimePoint now) {
  Leader& leader = leaders_[uid];
  leader.node = node;
  leader.due = std::min(leader.due.value_or(now), now);
}

void PollSchedule::Remove(const std::string& uid) {
  leaders_.erase(uid);
}

std::optional<std::string> PollSchedule::TryTake(TimePoint now) {
  const Leaders::value_type* next = Next();
  if (next == nullptr || next->second.due > now) {
    return std::nullopt;
  }
  being_asked_.insert(*next);
  leaders_.at(next->first).due.reset();
  return next->first;
}

void PollSchedule::Finish(const std::string& uid, Outcome outcome, TimePoint now) {
  being_asked_.erase(uid);
  const auto found = leaders_.find(uid);
  if (found == leaders_.end()) {
    return;
  }
  const Duration round = Duration(std::chrono::seconds(leaders_.size())) / kUsualRequestsPerSecond;
  const Duration interval = outcome == Outcome::kTroubled
                                ? std::max(kShortInterval, round / (kInterval / kShortInterval))
                                : std::max(kInterval, round);
  found->second.due = found->second.due.value_or(now + interval);
  found->second.silent = outcome == Outcome::kNoAnswer;
}

std::optional<TimePoint> PollSchedule::NextDue() const {
  const Leaders::value_type* next = Next();
  return next == nullptr ? std::nullopt : next->second.due;
}

// Silent leaders get at most half of the requests, overall and on their node.
bool PollSchedule::MayAsk(const std::string& uid, const Leader& leader) const {
  int on_its_node = 0;
  int silent = 0;
  for (const auto& [other_uid, other] : being_asked_) {
    if (other_uid == uid) {
      return false;
    }
    on_its_node += other.node == leader.node ? 1 : 0;
    silent += other.silent ? 1 : 0;
  }
  return leader.silent ? on_its_node < kMaxRequestsPerNode / 2 && silent < kMaxRequests / 2
                       : on_its_node < kMaxRequestsPerNode;
}

const PollSchedule::Leaders::value_type* PollSchedule::Next() const {
  const Leaders::value_type* next = nullptr;
  for (const Leaders::value_type& entry : leaders_) {
    const Leader& leader = entry.second;
    if (leader.due && (next == nullptr || leader.due < next->second.due) &&
        MayAsk(entry.first, leader)) {
      next = &entry;
    }
  }
  return next;
}

}  // namespace tandem::reconcile
