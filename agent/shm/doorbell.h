#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

#include "common/clock.h"

namespace tandem::shm {

// Lets one thread sleep until another, in any process, has changed what it waits for. It lives in
// shared memory. Ringing costs no system call unless someone is asleep.
//
// The sleeper stores `asleep_` and then loads the condition; the ringer stores the condition and
// then loads `asleep_`. All four must be sequentially consistent: with weaker orders both loads
// could see the old values, and the sleeper would miss its wake-up.
class Doorbell {
 public:
  // False if `condition` still does not hold at the deadline. For the first `spin` it stays awake,
  // but yields, because the thread that it waits for may need this core.
  template <typename Condition>
  bool WaitUntil(TimePoint deadline, Duration spin, const Condition& condition) {
    if (condition()) {
      return true;
    }
    const TimePoint spin_end = After(spin);
    while (!condition()) {
      const TimePoint now = Now();
      if (now >= deadline) {
        return false;
      }
      if (now < spin_end) {
        std::this_thread::yield();
        continue;
      }
      asleep_.store(1);
      if (!condition()) {
        Sleep(deadline);
      }
      asleep_.store(0);
    }
    return true;
  }

  void Ring();

 private:
  void Sleep(TimePoint deadline);

  std::atomic<uint32_t> asleep_;
};

static_assert(sizeof(Doorbell) == 4, "a futex is one 32-bit word");

}  // namespace tandem::shm
