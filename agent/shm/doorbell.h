#pragma once

#include <atomic>
#include <cstdint>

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
  // False if `condition` still does not hold at the deadline.
  template <typename Condition>
  bool WaitUntil(TimePoint deadline, const Condition& condition) {
    while (!condition()) {
      if (Now() >= deadline) {
        return false;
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
