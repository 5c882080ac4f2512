#include "operator/plan/failure.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "operator/kube/fields.h"

namespace tandem::plan {
namespace {

using kube::At;
using kube::NumberAt;
using kube::TextAt;
using nlohmann::json;

Failure ReadFailure(const json& entry) {
  Failure failure{.leader_id = TextAt(entry, {"ids", "leader"}),
                  .pod_id = TextAt(entry, {"ids", "pod"}),
                  .time = kube::ParseTime(TextAt(entry, {"time"})).value_or(kube::WallTime()),
                  .instance = TextAt(entry, {"instance"}),
                  .pod = TextAt(entry, {"pod"}),
                  .node = TextAt(entry, {"node"}),
                  .reason = TextAt(entry, {"reason"}),
                  .message = TextAt(entry, {"message"}),
                  .first = At(entry, {"first"}) == true};
  if (entry.contains("rank")) {
    failure.rank = static_cast<int>(NumberAt(entry, {"rank"}));
  }
  if (entry.contains("exitCode")) {
    failure.exit_code = static_cast<int>(NumberAt(entry, {"exitCode"}));
  }
  if (entry.contains("recoveryMilliseconds")) {
    failure.recovery_milliseconds = NumberAt(entry, {"recoveryMilliseconds"});
  }
  for (const json& line : At(entry, {"lastLines"})) {
    failure.last_lines.push_back(TextAt(line, {}));
  }
  return failure;
}

}  // namespace

std::vector<Failure> ReadFailures(const json& status) {
  std::vector<Failure> failures;
  for (const json& entry : At(status, {"failures"})) {
    failures.push_back(ReadFailure(entry));
  }
  return failures;
}

json ToJson(const Failure& failure) {
  json entry = {{"time", kube::FormatTime(failure.time)},
                {"instance", failure.instance},
                {"pod", failure.pod},
                {"node", failure.node},
                {"reason", failure.reason},
                {"message", failure.message}};
  if (!failure.leader_id.empty()) {
    entry["ids"]["leader"] = failure.leader_id;
  }
  if (!failure.pod_id.empty()) {
    entry["ids"]["pod"] = failure.pod_id;
  }
  if (failure.rank) {
    entry["rank"] = *failure.rank;
  }
  if (failure.exit_code) {
    entry["exitCode"] = *failure.exit_code;
  }
  if (!failure.last_lines.empty()) {
    entry["lastLines"] = failure.last_lines;
  }
  if (failure.recovery_milliseconds) {
    entry["recoveryMilliseconds"] = *failure.recovery_milliseconds;
  }
  if (failure.first) {
    entry["first"] = true;
  }
  return entry;
}

std::string Describe(const Failure& failure) {
  const std::string rank = failure.rank ? fmt::format("rank {} in ", *failure.rank) : "";
  const std::string node = failure.node.empty() ? "" : " on node " + failure.node;
  const std::string exit =
      failure.exit_code ? fmt::format(", exit code {}", *failure.exit_code) : "";
  return fmt::format("{}pod {}{}: {}{}", rank, failure.pod, node, failure.reason, exit);
}

}  // namespace tandem::plan
