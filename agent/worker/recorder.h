#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "common/clock.h"
#include "proto/trace.pb.h"

namespace tandem::worker {

// Notes what a rank spends its time on, while it is asked to. Any thread may use it. Noting
// allocates nothing, and costs one atomic load while there is no recording.
class Recorder {
 public:
  // Ends the recording in progress, if any, and gives it. Unless `max_spans` is zero, a new one
  // begins.
  v1::RankTrace Restart(uint32_t max_spans);

  // For something that began at `start` and has just ended. See v1::Span.
  void Note(v1::Span::Kind kind, TimePoint start, uint64_t subject, uint64_t amount = 0) {
    if (on_.load(std::memory_order_relaxed)) {
      Add({kind, start, Now(), subject, amount});
    }
  }

 private:
  struct Span {
    v1::Span::Kind kind;
    TimePoint start;
    TimePoint end;
    uint64_t subject;
    uint64_t amount;
  };
  struct Recording {
    TimePoint began;
    std::chrono::system_clock::time_point began_by_calendar;
    size_t max_spans = 0;
    std::vector<Span> spans;
    uint64_t dropped_spans = 0;
    uint64_t steps = 0;
    Duration step_time{};
    Duration wait_time{};
    uint64_t kv_bytes = 0;
  };

  void Add(Span span);
  static v1::RankTrace Describe(const Recording& recording);

  std::atomic<bool> on_ = false;
  std::mutex mutex_;
  Recording recording_;
};

}  // namespace tandem::worker
