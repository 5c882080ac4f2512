#include "operator/cli/status/failure_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/process.h"
#include "operator/cli/status/failures.h"
#include "operator/cli/status/table.h"

namespace tandem::cli {
namespace {

// So that the report stays near one screen. The JSON has everything.
constexpr std::size_t kMaxTroubles = 3;
constexpr std::size_t kMaxLogLines = 10;
constexpr std::size_t kMaxListed = 10;

std::string Age(std::chrono::seconds age) {
  const auto seconds = std::max<int64_t>(age.count(), 0);
  if (seconds < 120) {
    return fmt::format("{} s", seconds);
  }
  if (seconds < 7200) {
    return fmt::format("{} min", seconds / 60);
  }
  const auto hours = seconds / 3600;
  return hours < 48 ? fmt::format("{} h", hours) : fmt::format("{} days", hours / 24);
}

std::string When(const FailureReport& failure, std::optional<kube::WallTime> now) {
  const kube::WallTime time = TimeOf(failure);
  if (!now) {
    return kube::FormatTime(time);
  }
  const auto age = std::chrono::floor<std::chrono::seconds>(*now - time);
  return fmt::format("{} ({} ago)", kube::FormatTime(time), Age(age));
}

std::string Where(const FailureReport& failure) {
  const std::string& name = failure.pod.empty() ? failure.instance : failure.pod;
  return failure.node.empty() ? name : fmt::format("{} on node {}", name, failure.node);
}

std::string Exit(const api::AgentFailure& cause) {
  if (!cause.exit_code) {
    return "";
  }
  const ExitStatus status = {*cause.exit_code, cause.signal.value_or(0)};
  return status.signal == 0 ? fmt::format("status {}", status.code)
                            : fmt::format("status {}: it {}", status.code, status.Describe());
}

void AddInFull(std::string_view title, const FailureReport& failure,
               std::optional<kube::WallTime> now, std::vector<std::string>& lines) {
  const api::AgentFailure& cause = failure.cause;
  const auto add = [&](std::string_view label, const std::string& value) {
    if (!value.empty()) {
      lines.push_back(fmt::format("  {:<11}{}", label, value));
    }
  };
  lines.emplace_back();
  lines.push_back(fmt::format("{} of {}, at {}", title, failure.instance, When(failure, now)));
  add("failed", DescribeRanks(cause.ranks));
  add("pod", Where(failure));
  add("device", cause.device_id);
  add("reason", cause.message.empty() ? cause.reason : cause.reason + ": " + cause.message);
  add("exit", Exit(cause));
  if (!cause.stopped_ranks.empty()) {
    add("stopped", DescribeRanks(cause.stopped_ranks) + ", only because of this");
  }
  if (cause.recovery_seconds) {
    add("recovered", "in " + DescribeRecovery(cause));
  }
  const std::size_t start =
      cause.last_lines.size() - std::min(cause.last_lines.size(), kMaxLogLines);
  for (std::size_t index = start; index < cause.last_lines.size(); ++index) {
    add(index == start ? "log" : "", "| " + cause.last_lines[index]);
  }
}

bool IsInTrouble(const DeploymentReport& deployment, const std::string& name) {
  const auto instance = std::ranges::find(deployment.instances, name, &InstanceReport::name);
  if (instance != deployment.instances.end()) {
    return StateOf(*instance) != "Ready";
  }
  return std::ranges::any_of(deployment.routers, [&](const PodReport& router) {
    return !router.ready && (router.instance == name || router.name == name);
  });
}

// The index of the latest failure of each instance in trouble, or else of the latest of all.
std::vector<std::size_t> LatestOfTroubles(const DeploymentReport& deployment) {
  const std::vector<FailureReport>& failures = deployment.failures;
  std::vector<std::size_t> latest;
  std::set<std::string> seen;
  for (std::size_t index = failures.size(); index-- > 0;) {
    const std::string& name = failures[index].instance;
    if (seen.insert(name).second && IsInTrouble(deployment, name)) {
      latest.push_back(index);
    }
  }
  if (latest.empty() && !failures.empty()) {
    latest.push_back(failures.size() - 1);
  }
  std::ranges::sort(latest, {}, [&](std::size_t index) { return FirstOfTrouble(failures, index); });
  latest.resize(std::min(latest.size(), kMaxTroubles));
  return latest;
}

void AddList(const std::vector<FailureReport>& failures, const std::set<std::size_t>& told,
             std::optional<kube::WallTime> now, std::vector<std::string>& lines) {
  const std::size_t count = failures.size() - told.size();
  if (count == 0) {
    return;
  }
  std::vector<Row> rows;
  for (std::size_t index = failures.size(); index-- > 0 && rows.size() < kMaxListed;) {
    if (told.contains(index)) {
      continue;
    }
    const api::AgentFailure& cause = failures[index].cause;
    rows.insert(rows.begin(),
                {When(failures[index], now), Where(failures[index]), DescribeRanks(cause.ranks),
                 cause.reason, cause.exit_code ? fmt::format("exit {}", *cause.exit_code) : "",
                 cause.recovery_seconds ? "recovered" : ""});
  }
  lines.emplace_back();
  lines.push_back(count > rows.size()
                      ? fmt::format("Other failures, the latest {} of {}", rows.size(), count)
                      : "Other failures");
  for (const std::string& line : AlignColumns(rows)) {
    lines.push_back("  " + line);
  }
}

}  // namespace

std::string DescribeRanks(std::vector<int> ranks) {
  if (ranks.empty()) {
    return "";
  }
  std::ranges::sort(ranks);
  std::vector<std::string> spans;
  for (std::size_t start = 0, end = 0; start < ranks.size(); start = end) {
    end = start + 1;
    while (end < ranks.size() && ranks[end] - ranks[end - 1] <= 1) {
      ++end;
    }
    spans.push_back(end - start == 1 ? std::to_string(ranks[start])
                                     : fmt::format("{}-{}", ranks[start], ranks[end - 1]));
  }
  return fmt::format("{} {}", ranks.size() == 1 ? "rank" : "ranks", fmt::join(spans, ", "));
}

std::string DescribeRecovery(const api::AgentFailure& cause) {
  if (!cause.recovery_seconds) {
    return "";
  }
  const std::string total = fmt::format("{:.2f} s", *cause.recovery_seconds);
  return cause.load_seconds
             ? fmt::format("{}, of which {:.2f} s loading", total, *cause.load_seconds)
             : total;
}

std::vector<std::string> DescribeFailures(const DeploymentReport& deployment,
                                          std::optional<kube::WallTime> now) {
  const std::vector<FailureReport>& failures = deployment.failures;
  std::vector<std::string> lines;
  std::set<std::size_t> told;
  for (const std::size_t latest : LatestOfTroubles(deployment)) {
    const std::size_t first = FirstOfTrouble(failures, latest);
    AddInFull("First failure", failures[first], now, lines);
    told.insert(first);
    // What keeps the instance down now may not be what brought it down.
    if (failures[latest].cause.message != failures[first].cause.message &&
        IsInTrouble(deployment, failures[latest].instance)) {
      AddInFull("Latest failure", failures[latest], now, lines);
      told.insert(latest);
    }
  }
  AddList(failures, told, now, lines);
  return lines;
}

}  // namespace tandem::cli
