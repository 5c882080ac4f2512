#include "operator/cli/local/budget.h"

#include <algorithm>
#include <utility>

namespace tandem::cli {
namespace {

Duration Doubling(int attempts, Duration first, Duration longest) {
  constexpr int kEnoughDoublings = 16;
  if (attempts == 0) {
    return Duration::zero();
  }
  return std::min(first * (1 << std::min(attempts - 1, kEnoughDoublings)), longest);
}

}  // namespace

Duration RestartDelay(int earlier_ends) {
  return Doubling(earlier_ends, std::chrono::milliseconds(250), std::chrono::seconds(30));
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
  return Doubling(count_, std::chrono::seconds(5), std::chrono::minutes(5));
}

}  // namespace tandem::cli
