#pragma once

#include <atomic>
#include <chrono>
#include <stop_token>

#include "common/clock.h"

namespace tandem::runtime {

// Ends work in stages, so that a successor can know that no write is still on its way: first no new
// work, then no new writes, and only then no more waiting for answers. Thread-safe.
class Shutdown {
 public:
  // Long enough for most passes and their events.
  static constexpr Duration kWritesEndAfter = std::chrono::seconds(3);
  // With the release of a lease, this fits in a pod's default grace period of 30 s.
  static constexpr Duration kCancelAfter = std::chrono::seconds(8);

  // Take no new work once this is requested.
  [[nodiscard]] std::stop_token begun() const { return begun_.get_token(); }
  [[nodiscard]] bool allows_writes() const { return Now() < writes_end_.load(); }
  // For the requests under way.
  [[nodiscard]] std::stop_token cancelled() const { return cancelled_.get_token(); }

  // Goes through the stages once `stop` is requested. Returns when the last is reached.
  void Follow(const std::stop_token& stop);

  // Goes to the last stage at once. Returns false if that had been reached already.
  bool Cancel();

 private:
  std::stop_source begun_;
  std::atomic<TimePoint> writes_end_ = TimePoint::max();
  std::stop_source cancelled_;
};

}  // namespace tandem::runtime
