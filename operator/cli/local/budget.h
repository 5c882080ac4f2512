#pragma once

#include "common/clock.h"

// When `tandem up` tries again, and when it stops trying.
namespace tandem::cli {

// Before a process is started again, after this many early ends in a row: 0, 0.25 s, 0.5 s and so
// on to 30 s.
Duration RestartDelay(int earlier_ends);

// Decides on one instance's replacement, by the operator's rules.
class ReplacementBudget {
 public:
  enum class Health { kReady, kUnready, kFailed };
  enum class Verdict { kLeave, kWait, kReplace, kHold };

  ReplacementBudget(int max_replacements, Duration window)
      : max_replacements_(max_replacements), window_(window) {}

  // A verdict of kReplace is counted.
  Verdict Judge(Health health, TimePoint now);

  // How long a failed instance now waits: 0, 5 s, 10 s and so on to 5 minutes.
  [[nodiscard]] Duration Delay() const;

  [[nodiscard]] int count() const { return count_; }
  void Clear() { count_ = 0; }

 private:
  int max_replacements_;
  Duration window_;
  int count_ = 0;
  Health health_ = Health::kUnready;
  // When `health_` last changed.
  TimePoint since_;
};

}  // namespace tandem::cli
