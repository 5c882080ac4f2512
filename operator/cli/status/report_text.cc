#include "operator/cli/status/report_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "operator/cli/status/failure_text.h"
#include "operator/cli/status/rank_grid.h"
#include "operator/cli/status/table.h"

namespace tandem::cli {
namespace {

using Lines = std::vector<std::string>;

constexpr std::size_t kMaxLineBytes = 2000;
// So that many that are well do not bury the one that is not. The JSON has everything.
constexpr int kMaxWellInstancesPerRole = 8;
constexpr std::size_t kMaxRemarksOfAKind = 4;

// A row of the table, and the lines under it.
struct Entry {
  Row row;
  Lines remarks;
};

std::string Title(const DeploymentReport& deployment) {
  const std::string place = deployment.pid != 0 ? fmt::format("tandem up, pid {}", deployment.pid)
                                                : "namespace " + deployment.namespace_name;
  const char* verdict = "NOT SERVING";
  if (deployment.available) {
    verdict = deployment.ready ? "serving" : "serving, but not all is ready";
  }
  return fmt::format("{} ({}): {}", deployment.name, place, verdict);
}

void AddCounts(const DeploymentReport& deployment, Lines& lines) {
  Lines ready;
  Lines updated;
  Lines scalers;
  for (const RoleReport& role : deployment.roles) {
    ready.push_back(fmt::format("{} {}/{}", role.name, role.ready, role.desired));
    if (role.updated < role.existing) {
      updated.push_back(fmt::format("{} {}/{} ({} old)", role.name, role.updated, role.desired,
                                    role.existing - role.updated));
    }
    if (!role.scaler.empty()) {
      scalers.push_back("pdscaler/" + role.scaler);
    }
  }
  if (!ready.empty()) {
    lines.push_back(fmt::format("  ready of desired: {}", fmt::join(ready, ", ")));
  }
  if (!updated.empty() && !deployment.refused) {
    lines.push_back(fmt::format("  updated of desired: {}", fmt::join(updated, ", ")));
  }
  if (!scalers.empty()) {
    lines.push_back(fmt::format("  scaled through: {}", fmt::join(scalers, ", ")));
  }
  if (deployment.newer_rendering) {
    lines.emplace_back(
        "  the operator has another rendering; change spec.rollout.refresh to roll it out");
  }
}

void AddSome(const Lines& remarks, Lines& lines) {
  const std::size_t shown = std::min(remarks.size(), kMaxRemarksOfAKind);
  lines.insert(lines.end(), remarks.begin(), remarks.begin() + static_cast<std::ptrdiff_t>(shown));
  if (shown < remarks.size()) {
    lines.push_back(fmt::format("and {} more", remarks.size() - shown));
  }
}

Lines PodProblems(const std::vector<PodReport>& pods, std::string_view noun = "pod") {
  Lines problems;
  for (const PodReport& pod : pods) {
    if (!pod.problem.empty()) {
      const std::string node = pod.node.empty() ? "" : " on node " + pod.node;
      problems.push_back(fmt::format("{} {}{}: {}", noun, pod.name, node, pod.problem));
    }
  }
  return problems;
}

Lines AdapterProblems(const api::AgentStatus& leader) {
  Lines problems;
  for (const api::AdapterStatus& adapter : leader.adapters) {
    if (adapter.state != api::AdapterState::kReady) {
      problems.push_back(DescribeAdapter(adapter));
    }
  }
  return problems;
}

void AddReadyAdapters(const DeploymentReport& deployment, Lines& lines) {
  std::set<std::string> names;
  for (const InstanceReport& instance : deployment.instances) {
    for (const auto& adapter : instance.leader.value_or(api::AgentStatus()).adapters) {
      if (adapter.state == api::AdapterState::kReady) {
        names.insert(adapter.name);
      }
    }
  }
  if (!names.empty()) {
    lines.push_back(fmt::format("  adapters: {}", fmt::join(names, ", ")));
  }
}

std::string ReadyPods(const std::vector<PodReport>& pods) {
  return pods.empty()
             ? "?"
             : fmt::format("{}/{}", std::ranges::count(pods, true, &PodReport::ready), pods.size());
}

std::string ReadyRanks(const InstanceReport& instance) {
  if (!instance.leader) {
    return "?";
  }
  const std::vector<api::RankStatus>& ranks = instance.leader->ranks;
  return fmt::format("{}/{}",
                     std::ranges::count(ranks, api::RankState::kReady, &api::RankStatus::state),
                     ranks.size());
}

std::string FailureCount(const DeploymentReport& deployment, const InstanceReport& instance) {
  const int64_t listed =
      std::ranges::count(deployment.failures, instance.name, &FailureReport::instance);
  return std::to_string(std::max(listed, instance.leader ? instance.leader->failure_count : 0));
}

Entry InstanceEntry(const DeploymentReport& deployment, const InstanceReport& instance) {
  const api::AgentStatus leader = instance.leader.value_or(api::AgentStatus());
  const RankGrid grid = DrawRanks(leader.ranks);
  std::string state(StateOf(instance));
  if (state == "Loading") {
    state += fmt::format(" {}%", static_cast<int>(leader.load_progress * 100));
  }
  if (instance.old) {
    state += " (old)";
  }
  Entry entry = {{instance.name, state, ReadyPods(instance.pods), ReadyRanks(instance),
                  FailureCount(deployment, instance), grid.summary},
                 grid.lines};
  if (!instance.leader && instance.silence == Silence::kUnreachable &&
      !instance.leader_error.empty()) {
    entry.remarks.push_back("its leader does not answer: " + instance.leader_error);
  }
  if (!instance.life.empty()) {
    entry.remarks.push_back("now runs as " + instance.life);
  }
  Lines awaited;
  for (const std::string& whom : leader.waiting_for) {
    awaited.push_back("waits for " + whom);
  }
  AddSome(awaited, entry.remarks);
  AddSome(AdapterProblems(leader), entry.remarks);
  AddSome(PodProblems(instance.pods), entry.remarks);
  AddSome(PodProblems(instance.former_pods, "former pod"), entry.remarks);
  if (!instance.held.empty()) {
    entry.remarks.push_back("held: " + instance.held);
    entry.remarks.push_back("once the cause is mended, run: " + ResumeCommand(deployment));
  } else if (!leader.given_up.empty()) {
    entry.remarks.push_back("has given up: " + leader.given_up);
  }
  if (!instance.replace_at.empty()) {
    entry.remarks.push_back(fmt::format("is replaced at {}, or at once by: {}", instance.replace_at,
                                        ResumeCommand(deployment)));
  }
  return entry;
}

Entry RoutersEntry(const DeploymentReport& deployment) {
  const std::vector<PodReport>& routers = deployment.routers;
  const auto ready = std::ranges::count(routers, true, &PodReport::ready);
  const char* state = "NotReady";
  if (ready > 0) {
    state = ready == std::ssize(routers) ? "Ready" : "Degraded";
  }
  Entry entry = {{"router", state, ReadyPods(routers)}};
  AddSome(PodProblems(routers), entry.remarks);
  AddSome(PodProblems(deployment.former_routers, "former pod"), entry.remarks);
  return entry;
}

bool IsWell(const InstanceReport& instance) {
  if (instance.leader) {
    return StateOf(instance) == "Ready";
  }
  return instance.silence == Silence::kForbidden && instance.held.empty() &&
         std::ranges::all_of(instance.pods, &PodReport::ready);
}

void AddTable(const DeploymentReport& deployment, Lines& lines) {
  std::vector<Entry> entries = {{{"INSTANCE", "STATE", "PODS", "RANKS", "FAILURES"}}};
  std::map<std::string, int> well_by_role;
  bool needs_legend = false;
  for (const InstanceReport& instance : deployment.instances) {
    const bool lacks_adapters = instance.leader && !AdapterProblems(*instance.leader).empty();
    if (!IsWell(instance) || lacks_adapters ||
        ++well_by_role[instance.role] <= kMaxWellInstancesPerRole) {
      entries.push_back(InstanceEntry(deployment, instance));
    }
    needs_legend = needs_legend || (instance.leader && !IsWell(instance));
  }
  if (!deployment.routers.empty()) {
    entries.push_back(RoutersEntry(deployment));
  }
  if (entries.size() == 1) {
    return;
  }
  std::vector<Row> rows(entries.size());
  std::ranges::transform(entries, rows.begin(), &Entry::row);
  const Lines aligned = AlignColumns(rows);
  lines.emplace_back();
  for (std::size_t index = 0; index < entries.size(); ++index) {
    lines.push_back(aligned[index]);
    for (const std::string& remark : entries[index].remarks) {
      lines.push_back("  " + remark);
    }
  }
  for (const auto& [role, count] : well_by_role) {
    if (count > kMaxWellInstancesPerRole) {
      lines.push_back(fmt::format("Ready and not shown: {} more of {}",
                                  count - kMaxWellInstancesPerRole, role));
    }
  }
  if (needs_legend) {
    lines.emplace_back(kGridLegend);
  }
}

}  // namespace

std::string PrintableLine(std::string_view text) {
  return api::CleanLine(text, kMaxLineBytes) + "\n";
}

std::string FormatText(const Reports& reports, std::optional<kube::WallTime> now) {
  Lines lines;
  for (const DeploymentReport& deployment : reports) {
    if (!lines.empty()) {
      lines.emplace_back();
    }
    lines.push_back(Title(deployment));
    if (!deployment.url.empty()) {
      lines.push_back("  " + deployment.url);
    }
    AddCounts(deployment, lines);
    AddReadyAdapters(deployment, lines);
    for (const std::string& note : deployment.notes) {
      lines.push_back("  " + note);
    }
    AddTable(deployment, lines);
    const Lines failures = DescribeFailures(deployment, now);
    lines.insert(lines.end(), failures.begin(), failures.end());
  }
  std::string text;
  for (const std::string& line : lines) {
    text += PrintableLine(line);
  }
  return text;
}

}  // namespace tandem::cli
