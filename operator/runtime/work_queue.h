#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <utility>

#include "common/clock.h"
#include "operator/kube/object.h"
#include "operator/runtime/token_bucket.h"

namespace tandem::runtime {

// The objects that need a pass. A key waits at most once, so the number of objects bounds the
// queue. One worker at a time holds a key; if it is added meanwhile, it runs once more.
class WorkQueue {
 public:
  using Key = kube::ObjectKey;

  explicit WorkQueue(std::function<TimePoint()> now = Now);

  // Makes the key due now or, if it is waiting to retry, within a second.
  void Add(const Key& key);

  // The next key that is due. Whoever gets one ends its turn with Succeed or Fail.
  std::optional<Key> TryTake();
  // Waits for one. Nothing once `stop` is requested.
  std::optional<Key> Take(const std::stop_token& stop);

  // Forgets the key's failures, and replaces its timer by `again_after`.
  void Succeed(const Key& key, std::optional<Duration> again_after = std::nullopt);
  // Brings the key back after a delay that grows with its failures in a row.
  void Fail(const Key& key);

  // Keys that wait for a worker.
  [[nodiscard]] size_t depth() const;

 private:
  // These need the lock.
  void Enqueue(const Key& key);
  std::optional<Key> Dequeue();
  void SetTimer(const Key& key, std::optional<TimePoint> due);

  const std::function<TimePoint()> now_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  // `waiting_` holds exactly the keys that are in `wanted_` and not in `held_`.
  std::deque<Key> waiting_;
  std::set<Key> wanted_;
  std::set<Key> held_;
  // The same timers, by time and by key.
  std::set<std::pair<TimePoint, Key>> timers_;
  std::map<Key, TimePoint> due_;
  std::map<Key, Duration> last_delay_;
  TokenBucket retries_;
};

}  // namespace tandem::runtime
