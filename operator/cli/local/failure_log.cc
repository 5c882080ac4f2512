#include "operator/cli/local/failure_log.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/clock.h"
#include "operator/cli/status/failure_text.h"
#include "operator/cli/status/failures.h"
#include "operator/cli/status/report_text.h"

namespace tandem::cli {
namespace {

constexpr std::size_t kMaxFailures = 64;
constexpr std::size_t kMaxPrintedLines = 5;

std::string Headline(const FailureReport& failure) {
  const api::AgentFailure& cause = failure.cause;
  const std::string blamed = cause.ranks.empty() ? "" : DescribeRanks(cause.ranks) + " ";
  const std::string& where = failure.pod.empty() ? failure.instance : failure.pod;
  const std::string stopped =
      cause.stopped_ranks.empty() ? "" : "; that stopped " + DescribeRanks(cause.stopped_ranks);
  return fmt::format("{}: {}failed ({}): {}{}", where, blamed, cause.reason, cause.message,
                     stopped);
}

}  // namespace

void FailureLog::Record(const FailureReport& failure) {
  const api::AgentFailure& cause = failure.cause;
  const FailureReport* known = FindFailure(failures_, failure);
  if (known == nullptr) {
    console_.Print(PrintableLine(Headline(failure)));
  }
  if (!shows_logs_ && (known == nullptr || known->cause.last_lines.empty())) {
    const std::size_t count = cause.last_lines.size();
    for (std::size_t index = count - std::min(count, kMaxPrintedLines); index < count; ++index) {
      console_.Print(PrintableLine(fmt::format("{} | {}", failure.pod, cause.last_lines[index])));
    }
  }
  if (cause.recovery_seconds && (known == nullptr || !known->cause.recovery_seconds)) {
    console_.Print(fmt::format("{}: {} recovered in {}\n", failure.instance,
                               DescribeRanks(cause.ranks), DescribeRecovery(cause)));
  }
  MergeFailure(failures_, failure);
  TrimFailures(failures_, kMaxFailures);
}

void FailureLog::RecordRecovery(const std::string& instance, const std::string& run) {
  const kube::WallTime now = std::chrono::system_clock::now();
  std::string longest;
  for (FailureReport& failure : failures_) {
    const bool is_leaders = !run.empty() && failure.run == run;
    if (failure.instance != instance || failure.cause.recovery_seconds || is_leaders) {
      continue;
    }
    const auto taken = std::chrono::floor<std::chrono::milliseconds>(now - TimeOf(failure));
    failure.cause.recovery_seconds = std::max(ToSeconds(taken), 0.0);
    if (longest.empty()) {
      longest = DescribeRecovery(failure.cause);
    }
  }
  if (!longest.empty()) {
    console_.Print(fmt::format("{}: recovered in {}\n", instance, longest));
  }
}

}  // namespace tandem::cli
