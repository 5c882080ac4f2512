#include "operator/runtime/work_queue.h"

#include <algorithm>

namespace tandem::runtime {
namespace {

// As in client-go: 5 ms doubling for one key, and 10 a second after a burst of 100 for all.
constexpr Duration kFirstDelay = std::chrono::milliseconds(5);
constexpr int kRetryBurst = 100;
constexpr Duration kRetryInterval = std::chrono::milliseconds(100);
// Far below client-go's 1000 s: only a retry notices that a quota was raised or a name freed.
constexpr Duration kMaxDelay = std::chrono::seconds(30);
// A failing pass may itself cause a change, by reporting an error whose words differ each time.
constexpr Duration kMaxDelayAfterChange = std::chrono::seconds(1);
constexpr Duration kIdleWait = std::chrono::hours(1);

}  // namespace

WorkQueue::WorkQueue(std::function<TimePoint()> now)
    : now_(std::move(now)), retries_(kRetryBurst, kRetryInterval) {}

void WorkQueue::Add(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto timer = due_.find(key);
  if (timer != due_.end() && last_delay_.contains(key) && !held_.contains(key)) {
    SetTimer(key, std::min(timer->second, now_() + kMaxDelayAfterChange));
  } else {
    Enqueue(key);
  }
}

std::optional<WorkQueue::Key> WorkQueue::TryTake() {
  const std::lock_guard lock(mutex_);
  return Dequeue();
}

std::optional<WorkQueue::Key> WorkQueue::Take(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    if (std::optional<Key> key = Dequeue()) {
      return key;
    }
    const TimePoint wake = timers_.empty() ? now_() + kIdleWait : timers_.begin()->first;
    changed_.wait_for(lock, stop, wake - now_(), [&] {
      return !waiting_.empty() || (!timers_.empty() && timers_.begin()->first < wake);
    });
  }
  return std::nullopt;
}

void WorkQueue::Succeed(const Key& key, std::optional<Duration> again_after) {
  const std::lock_guard lock(mutex_);
  held_.erase(key);
  last_delay_.erase(key);
  if (wanted_.erase(key) > 0) {
    Enqueue(key);
  }
  SetTimer(key, again_after ? std::optional(now_() + *again_after) : std::nullopt);
}

void WorkQueue::Fail(const Key& key) {
  const std::lock_guard lock(mutex_);
  Duration& delay = last_delay_[key];
  delay = std::clamp(delay * 2, kFirstDelay, kMaxDelay);
  held_.erase(key);
  const Duration wait = std::max(delay, retries_.Reserve(now_()));
  const bool changed = wanted_.erase(key) > 0;
  SetTimer(key, now_() + (changed ? std::min(wait, kMaxDelayAfterChange) : wait));
}

size_t WorkQueue::depth() const {
  const std::lock_guard lock(mutex_);
  return waiting_.size();
}

void WorkQueue::Enqueue(const Key& key) {
  if (wanted_.insert(key).second && !held_.contains(key)) {
    waiting_.push_back(key);
    changed_.notify_one();
  }
}

std::optional<WorkQueue::Key> WorkQueue::Dequeue() {
  const TimePoint now = now_();
  while (!timers_.empty() && timers_.begin()->first <= now) {
    const Key key = timers_.begin()->second;
    timers_.erase(timers_.begin());
    due_.erase(key);
    Enqueue(key);
  }
  if (waiting_.empty()) {
    return std::nullopt;
  }
  Key key = std::move(waiting_.front());
  waiting_.pop_front();
  wanted_.erase(key);
  held_.insert(key);
  return key;
}

void WorkQueue::SetTimer(const Key& key, std::optional<TimePoint> due) {
  if (const auto timer = due_.extract(key)) {
    timers_.erase({timer.mapped(), key});
  }
  if (due) {
    due_[key] = *due;
    timers_.emplace(*due, key);
  }
  // All of them: the one that would wake for this timer may be busy by then.
  changed_.notify_all();
}

}  // namespace tandem::runtime
