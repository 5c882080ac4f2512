#include "operator/cli/plan_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "operator/cli/plan_edit.h"

namespace tandem::cli {
namespace {

using api::PDDeployment;
using api::Role;

std::string ShowParallelism(const api::Parallelism& degrees) {
  std::vector<std::string> parts;
  // Without ep it only repeats tp, and the model may have no experts.
  const int moe_tp = degrees.ep == 1 && degrees.moe_tp == degrees.tp ? 1 : degrees.moe_tp;
  for (const auto& [name, degree] :
       {std::pair("dp", degrees.dp), std::pair("cp", degrees.cp), std::pair("tp", degrees.tp),
        std::pair("sp", degrees.sp), std::pair("pp", degrees.pp), std::pair("ep", degrees.ep),
        std::pair("moeTp", moe_tp)}) {
    if (degree > 1) {
      parts.push_back(fmt::format("{} {}", name, degree));
    }
  }
  return parts.empty() ? "" : fmt::format(" ({})", fmt::join(parts, ", "));
}

int RanksOf(const api::Spec& spec, Role role) {
  const api::EngineRole& settings = api::EngineRoleOf(spec, role);
  return settings.pods.replicas * settings.layout.WorldSize();
}

std::string Needs(const PDDeployment& deployment) {
  const api::Spec& spec = deployment.spec;
  const std::string_view unit = UnitOf(spec);
  std::string text =
      fmt::format("{}: scene {}, {}maxSeqLen {}\n", deployment.name, spec.scene,
                  spec.tier.empty() ? "" : "tier " + spec.tier + ", ", spec.max_seq_len);
  for (const Role role : api::kEngineRoles) {
    const api::EngineRole& settings = api::EngineRoleOf(spec, role);
    text +=
        fmt::format("  {:<8} {} x {} x {} = {}{}\n", api::RoleName(role),
                    Count(settings.pods.replicas, "instance"), Count(settings.layout.pods, "pod"),
                    Count(settings.layout.ranks_per_pod, unit), RanksOf(spec, role),
                    ShowParallelism(settings.layout.parallelism));
  }
  text += fmt::format("  router   {}\n", Count(spec.router.pods.replicas, "pod"));
  const int ranks = RanksOf(spec, Role::kPrefill) + RanksOf(spec, Role::kDecode);
  const int per_node = spec.devices.per_node;
  if (per_node == 0) {
    return text + fmt::format("  total    {}, on CPUs\n", Count(ranks, unit));
  }
  const std::string& resource = spec.devices.resource;
  return text + fmt::format("  total    {}{}, on at least {}\n", Count(ranks, unit),
                            resource.empty() ? "" : " (" + resource + ")",
                            Count((ranks + per_node - 1) / per_node, "node"));
}

std::string DescribeScalers(const PDDeployment& deployment) {
  std::string text;
  for (const Role role : api::kEngineRoles) {
    if (const api::PodSet& pods = api::PodsOf(deployment.spec, role); pods.has_scaler) {
      text +=
          fmt::format("  The PDScaler {0}-{1} sets the count of {1}; these figures are for {2}.\n",
                      deployment.name, api::RoleName(role), pods.replicas);
    }
  }
  return text;
}

}  // namespace

std::string PlanReport(const std::vector<PDDeployment>& deployments,
                       const std::vector<PDDeployment>& running) {
  std::vector<std::string> reports;
  for (PDDeployment deployment : deployments) {
    const auto namesake = std::ranges::find_if(running, [&](const PDDeployment& other) {
      return other.name == deployment.name && other.namespace_name == deployment.namespace_name;
    });
    if (namesake != running.end()) {
      KeepScaledCounts(namesake->spec, deployment.spec);
    }
    std::string report = Needs(deployment) + DescribeScalers(deployment);
    if (namesake != running.end()) {
      report += DescribeEdit(*namesake, deployment);
    } else if (!running.empty()) {
      report += fmt::format("The old manifest has no {}/{}, so all of this is new.\n",
                            deployment.namespace_name, deployment.name);
    }
    reports.push_back(report);
  }
  return fmt::format("{}", fmt::join(reports, "\n"));
}

}  // namespace tandem::cli
