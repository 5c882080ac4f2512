#include "operator/cli/local/budget.h"

#include <utility>

#include "common/backoff.h"
#include "operator/plan/replacement.h"

namespace tandem::cli {

Duration RestartDelay(int earlier_ends) {
  constexpr Duration kSecondDelay = std::chrono::milliseconds(250);
  constexpr Duration kLongestDelay = std::chrono::seconds(30);
  return Backoff(earlier_ends, kSecondDelay, kLongestDelay);
}

ReplacementBudget::Verdict ReplacementBudget::Judge(Health health, TimePoint now) {
  if (std::exchange(health_, health) != health) {
    since_ = now;
  }
  if (health == Health::kReady && now - since_ >= window_) {
    Clear();
  }
  if (health != Health::kFailed) {
    return Verdict::kLeave;
  }
  if (count_ >= max_replacements_) {
    return Verdict::kHold;
  }
  if (now - since_ < Delay()) {
    return Verdict::kWait;
  }
  ++count_;
  health_ = Health::kUnready;
  return Verdict::kReplace;
}

Duration ReplacementBudget::Delay() const {
  return plan::ReplacementDelay(count_);
}

}  // namespace tandem::cli
