#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>

namespace tandem {

using Duration = std::chrono::steady_clock::duration;
using TimePoint = std::chrono::steady_clock::time_point;

inline TimePoint Now() {
  return std::chrono::steady_clock::now();
}

inline TimePoint After(Duration delay) {
  return Now() + delay;
}

// Never negative.
inline Duration TimeUntil(TimePoint deadline) {
  return std::max(deadline - Now(), Duration::zero());
}

inline double ToSeconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

inline timespec ToTimespec(Duration duration) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration);
  return {seconds.count(), std::chrono::nanoseconds(duration - seconds).count()};
}

}  // namespace tandem
