#pragma once

#include <algorithm>
#include <thread>

#include "common/clock.h"

namespace tandem::shm {

// Stays awake through a short wait, for as long as the core has nothing better to do.
//
// It yields, because the thread that it waits for may need this core. But a yield hands any other
// busy thread a whole time slice, where a sleeper would be woken at once. So after one such yield
// it stops spinning for a while.
class Spinner {
 public:
  // Returns when the condition holds, or at `end`, or sooner.
  template <typename Condition>
  void SpinUntil(TimePoint end, const Condition& condition) {
    TimePoint now = Now();
    while (now < end && now >= rest_end_ && !condition()) {
      const TimePoint before = now;
      std::this_thread::yield();
      now = Now();
      if (now - before > kLostSlice) {
        rest_end_ = now + std::min(kRestFactor * (now - before), kLongestRest);
      }
    }
  }

 private:
  // Shorter than the scheduler's time slice, and longer than a thread that only passes a token on.
  static constexpr Duration kLostSlice = std::chrono::milliseconds(1);
  // Lost slices then take at most a thirtieth of the time.
  static constexpr int kRestFactor = 30;
  static constexpr Duration kLongestRest = std::chrono::seconds(1);

  TimePoint rest_end_;
};

}  // namespace tandem::shm
