#pragma once

#include <string>
#include <vector>

#include "common/console.h"
#include "operator/cli/status/report.h"

namespace tandem::cli {

// The failures of a run, which outlast its agents. It prints each thing about them once.
class FailureLog {
 public:
  // `shows_logs` says that the last lines of a failure are on the console already.
  FailureLog(Console& console, bool shows_logs) : console_(console), shows_logs_(shows_logs) {}

  // Adds a failure, or what has since become known of it.
  void Record(const FailureReport& failure);

  // The instance is ready again. That ends its failures, but for those of the leader's present
  // `run`, which says so itself.
  void RecordRecovery(const std::string& instance, const std::string& run);

  [[nodiscard]] const std::vector<FailureReport>& failures() const { return failures_; }

 private:
  Console& console_;
  bool shows_logs_;
  std::vector<FailureReport> failures_;
};

}  // namespace tandem::cli
