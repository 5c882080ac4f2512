#pragma once

#include <algorithm>

#include "common/clock.h"

namespace tandem::runtime {

// Starts with `burst` tokens, and regains one every `interval`.
class TokenBucket {
 public:
  TokenBucket(int burst, Duration interval) : interval_(interval), slack_(interval * (burst - 1)) {}

  // Takes the next token, and says how long it is until that one is due.
  Duration Reserve(TimePoint now) {
    const Duration wait = Wait(now);
    full_at_ = std::max(full_at_, now) + interval_;
    return wait;
  }

  // Takes a token only if there is one now.
  bool TryTake(TimePoint now) {
    return Wait(now) == Duration::zero() && Reserve(now) == Duration::zero();
  }

 private:
  [[nodiscard]] Duration Wait(TimePoint now) const {
    return std::max(full_at_ - now - slack_, Duration::zero());
  }

  Duration interval_;
  Duration slack_;
  TimePoint full_at_;
};

}  // namespace tandem::runtime
