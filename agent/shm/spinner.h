#pragma once

#include <algorithm>
#include <thread>

#include "common/clock.h"

namespace tandem::shm {

// Stays awake through a short wait, for as long as the core has nothing better to do.
class Spinner {
 public:
  // Watches for a few microseconds, with no clock and no system call. That is in vain if the thread
  // that it waits for needs this core, so after a failure it declines for a while.
  template <typename Condition>
  [[nodiscard]] bool Poll(const Condition& condition) {
    if (polls_to_decline_ > 0) {
      --polls_to_decline_;
      return false;
    }
    for (int look = 0; look < kLooksInPoll; ++look) {
      if (condition()) {
        return true;
      }
      Relax();
    }
    polls_to_decline_ = kDeclinedPolls;
    return false;
  }

  // Returns when the condition holds, or at `end`, or sooner.
  //
  // It yields, because the thread that it waits for may need this core. But a yield hands any other
  // busy thread a whole time slice, where a sleeper would be woken at once. So after one such yield
  // it stops spinning for a while.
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
  // Some tens of nanoseconds, in which a core's other hardware thread may run.
  static void Relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }

  // Outlasts a yield of the peer's, so that two which have cores of their own come to poll.
  static constexpr int kLooksInPoll = 128;
  // Polls that fail then cost a few hundredths of a switch between threads.
  static constexpr int kDeclinedPolls = 64;
  // Shorter than the scheduler's time slice, and longer than a thread that only passes a token on.
  static constexpr Duration kLostSlice = std::chrono::milliseconds(1);
  // Lost slices then take at most a thirtieth of the time.
  static constexpr int kRestFactor = 30;
  static constexpr Duration kLongestRest = std::chrono::seconds(1);

  int polls_to_decline_ = 0;
  TimePoint rest_end_;
};

}  // namespace tandem::shm
