#pragma once

#include <csignal>
#include <initializer_list>
#include <optional>

#include "common/clock.h"

namespace tandem {

// Turns signals into values that the main loop reads. Make it before any thread starts, so that
// every thread inherits the mask. It also ignores SIGPIPE. The signals stay blocked for good.
class SignalWaiter {
 public:
  SignalWaiter(std::initializer_list<int> signals);

  // The next signal, or nothing at the deadline.
  [[nodiscard]] std::optional<int> WaitUntil(TimePoint deadline) const;

 private:
  sigset_t signals_{};
};

}  // namespace tandem
