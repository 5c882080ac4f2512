#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>

#include "common/clock.h"
#include "common/result.h"

namespace tandem::agent {

// Decides whether, and how soon, ranks that have failed are started again. Only time spent serving
// makes it forget a restart; otherwise a model that loads for longer than the window could fail for
// ever. No clock or lock.
class RestartBudget {
 public:
  RestartBudget(uint32_t max_restarts, Duration window)
      : max_restarts_(max_restarts), window_(window) {}

  // For ranks that have failed after serving for `served`: the delay before their restart, or
  // nothing if the budget is spent.
  std::optional<Duration> Spend(Duration served);

  // Why ranks that failed of `cause` are given up, once the budget is spent.
  [[nodiscard]] Error UsedUp(std::string_view cause) const;

 private:
  uint32_t max_restarts_;
  Duration window_;
  Duration served_ = Duration::zero();
  // `served_` at each restart within the window.
  std::deque<Duration> restarts_;
};

}  // namespace tandem::agent
