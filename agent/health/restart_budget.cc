#include "agent/health/restart_budget.h"

#include <fmt/core.h>

#include "common/backoff.h"

namespace tandem::agent {
namespace {

// A lone failure is most likely chance, so the first restart has no delay at all.
constexpr Duration kSecondDelay = std::chrono::milliseconds(250);
constexpr Duration kLongestDelay = std::chrono::seconds(30);

}  // namespace

std::optional<Duration> RestartBudget::Spend(Duration served) {
  served_ += served;
  while (!restarts_.empty() && served_ - restarts_.front() >= window_) {
    restarts_.pop_front();
  }
  if (restarts_.size() >= max_restarts_) {
    return std::nullopt;
  }
  restarts_.push_back(served_);
  return Backoff(std::ssize(restarts_) - 1, kSecondDelay, kLongestDelay);
}

Error RestartBudget::UsedUp(std::string_view cause) const {
  return {Code::kUnavailable,
          fmt::format("{}, and recovery.maxRestarts ({}) is used up", cause, max_restarts_)};
}

}  // namespace tandem::agent
