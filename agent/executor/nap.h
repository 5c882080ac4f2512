#pragma once

#include <algorithm>
#include <cstdint>

#include "common/clock.h"

namespace tandem::agent {

inline constexpr Duration kLongestNap = std::chrono::milliseconds(10);

// Waking the reader of its results costs a rank 10 µs or more, during which its device idles. While
// it has many short steps queued, the reader sleeps this long by the clock instead, and then finds
// several results. Zero for no nap. A broken rank may cause any arguments.
inline Duration NapTime(int32_t queued_steps, Duration step_time) {
  constexpr int32_t kFewestQueued = 6;
  constexpr int32_t kShareOfQueue = 3;
  const bool is_short = step_time > Duration::zero() && step_time < kLongestNap;
  if (queued_steps < kFewestQueued || !is_short) {
    return Duration::zero();
  }
  return std::min(kLongestNap, queued_steps * step_time / kShareOfQueue);
}

}  // namespace tandem::agent
