#pragma once

#include <cstdint>
#include <optional>

#include "common/clock.h"

namespace tandem::agent {

// Measures how long a counter has stood still, by looking at it again and again.
class Stillness {
 public:
  // A longer gap means that the observer was not running, as when the whole pod is paused. That
  // must not count against the observed.
  static constexpr Duration kLongestGap = std::chrono::milliseconds(500);

  Duration Observe(uint64_t counter, TimePoint now) {
    if (last_look_ && counter == counter_) {
      still_ += std::min(now - *last_look_, kLongestGap);
    } else {
      still_ = Duration::zero();
    }
    counter_ = counter;
    last_look_ = now;
    return still_;
  }

 private:
  uint64_t counter_ = 0;
  std::optional<TimePoint> last_look_;
  Duration still_ = Duration::zero();
};

}  // namespace tandem::agent
