#include "operator/plan/failure_log.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "operator/plan/review.h"

namespace tandem::plan {
namespace {

// How far apart a kubelet and a leader may date one death, with their clocks' difference.
constexpr std::chrono::seconds kSameMoment{15};
// A pod that went silent is killed by its liveness probe, or evicted, within this time.
constexpr std::chrono::minutes kLongestSilence{10};

bool ShareAnId(const Failure& left, const Failure& right) {
  return (!left.leader_id.empty() && left.leader_id == right.leader_id) ||
         (!left.pod_id.empty() && left.pod_id == right.pod_id);
}

kube::WallTime::duration Distance(const Failure& left, const Failure& right) {
  return std::chrono::abs(left.time - right.time);
}

// Whether a leader's loss of a pod, and that pod's own end, are one failure not yet paired.
bool AreTwoSides(const Failure& loss, const Failure& end) {
  if (loss.reason != "PodLost" || loss.pod != end.pod || !loss.pod_id.empty() ||
      !end.leader_id.empty()) {
    return false;
  }
  const kube::WallTime lost_until =
      loss.recovery_milliseconds
          ? loss.time + std::chrono::milliseconds(*loss.recovery_milliseconds)
          : loss.time + kLongestSilence;
  return Distance(loss, end) <= kSameMoment || (loss.time < end.time && end.time < lost_until);
}

bool IsLossOfPod(const Failure& failure) {
  return failure.reason == "NodeLost" || failure.reason == "PodDeleted";
}

// Whether two pods of one life were taken together, as with their node.
bool WentTogether(const Failure& left, const Failure& right) {
  const auto life = [](const Failure& failure) {
    return failure.pod.substr(0, failure.pod.rfind('-'));
  };
  return IsLossOfPod(left) && IsLossOfPod(right) && left.instance == right.instance &&
         left.pod != right.pod && life(left) == life(right) && Distance(left, right) <= kSameMoment;
}

// A pod's own record says better why it was lost, unless its end came only afterwards.
void FillIn(Failure& entry, const Failure& sighting) {
  const bool from_leader = !sighting.leader_id.empty();
  if (from_leader ? entry.pod_id.empty() : Distance(entry, sighting) <= kSameMoment) {
    entry.reason = sighting.reason;
    entry.message = sighting.message;
    entry.exit_code = sighting.exit_code;
    entry.last_lines = sighting.last_lines;
  }
  if (from_leader) {
    entry.leader_id = sighting.leader_id;
    entry.recovery_milliseconds = sighting.recovery_milliseconds;
  } else {
    entry.pod_id = sighting.pod_id;
    entry.node = sighting.node;
  }
}

// A total order, so that what a full list has pushed out stays out. A leader's ids end in a count.
bool IsEarlier(const Failure& left, const Failure& right) {
  const auto key = [](const Failure& failure) {
    return std::tuple<kube::WallTime, size_t, std::string_view, std::string_view>(
        failure.time, failure.leader_id.size(), failure.leader_id, failure.pod_id);
  };
  return key(left) < key(right);
}

}  // namespace

std::vector<Announcement> FailureLog::Record(const std::vector<Failure>& sightings) {
  const std::vector<Failure> listed = entries_;
  const auto was_pushed_out = [&](const Failure& sighting) {
    return listed.size() >= kRecentFailures &&
           IsEarlier(sighting, listed[listed.size() - kRecentFailures]);
  };
  const auto is_echo = [&](const Failure& sighting) {
    return std::ranges::any_of(entries_,
                               [&](const Failure& entry) { return WentTogether(entry, sighting); });
  };
  for (const Failure& sighting : sightings) {
    if (Failure* entry = Find(sighting)) {
      FillIn(*entry, sighting);
    } else if (!was_pushed_out(sighting) && !is_echo(sighting)) {
      entries_.push_back(sighting);
    }
  }
  std::ranges::stable_sort(entries_, IsEarlier);

  std::vector<Announcement> warnings;
  for (Failure& entry : entries_) {
    if (std::ranges::any_of(listed, [&](const Failure& old) { return ShareAnId(old, entry); })) {
      continue;
    }
    entry.first = std::ranges::none_of(entries_, [&](const Failure& other) {
      return other.first && other.instance == entry.instance;
    });
    warnings.push_back({true, "RankFailed", Describe(entry) + ": " + entry.message});
  }
  Trim();
  return warnings;
}

std::optional<kube::WallTime> FailureLog::EndSeries(const std::set<std::string>& unwell,
                                                    std::chrono::seconds window,
                                                    kube::WallTime now) {
  std::optional<kube::WallTime> next_end;
  for (Failure& entry : entries_) {
    if (!entry.first || unwell.contains(entry.instance)) {
      continue;
    }
    const auto latest =
        std::ranges::find(entries_.rbegin(), entries_.rend(), entry.instance, &Failure::instance);
    entry.first = !HasCome(latest->time + window, now, next_end);
  }
  Trim();
  return next_end;
}

Failure* FailureLog::Find(const Failure& sighting) {
  Failure* nearest = nullptr;
  for (Failure& entry : entries_) {
    if (ShareAnId(entry, sighting)) {
      return &entry;
    }
    if ((AreTwoSides(entry, sighting) || AreTwoSides(sighting, entry)) &&
        (nearest == nullptr || Distance(entry, sighting) < Distance(*nearest, sighting))) {
      nearest = &entry;
    }
  }
  return nearest;
}

void FailureLog::Trim() {
  const auto older_end = [this] {
    return entries_.end() - std::min(std::ssize(entries_), ptrdiff_t{kRecentFailures});
  };
  const auto is_ordinary = [](const Failure& entry) { return !entry.first; };
  entries_.erase(std::remove_if(entries_.begin(), older_end(), is_ordinary), older_end());
  if (entries_.size() > 2 * kRecentFailures) {
    entries_.erase(entries_.begin() + kRecentFailures, older_end());
  }
}

}  // namespace tandem::plan
