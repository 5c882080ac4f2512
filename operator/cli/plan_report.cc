#include "operator/cli/plan_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "operator/render/render.h"

namespace tandem::cli {
namespace {

using api::PDDeployment;
using api::Role;

std::string Count(int number, std::string_view noun) {
  return fmt::format("{} {}{}", number, noun, number == 1 ? "" : "s");
}

std::string ShowParallelism(const api::Parallelism& degrees) {
  std::vector<std::string> parts;
  for (const auto& [name, degree] :
       {std::pair("dp", degrees.dp), std::pair("cp", degrees.cp), std::pair("tp", degrees.tp),
        std::pair("sp", degrees.sp), std::pair("pp", degrees.pp), std::pair("ep", degrees.ep),
        std::pair("moeTp", degrees.moe_tp)}) {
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
  const std::string_view unit = spec.devices.per_node > 0 ? "device" : "rank";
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

std::string RoleChange(const render::RoleRendering& before, const render::RoleRendering& after) {
  const std::string_view noun = after.role == Role::kRouter ? "pod" : "instance";
  if (before.template_hash != after.template_hash && before.replicas > 0 && after.replicas > 0) {
    return fmt::format("restarts: {} replaced by {}", Count(before.replicas, noun), after.replicas);
  }
  if (after.replicas > before.replicas) {
    return "adds " + Count(after.replicas - before.replicas, noun);
  }
  if (after.replicas < before.replicas) {
    return "removes " + Count(before.replicas - after.replicas, noun);
  }
  return "unchanged";
}

std::string Changes(const PDDeployment& running, const PDDeployment& edited) {
  const render::Rendering before = render::Render(running, {});
  const render::Rendering after = render::Render(edited, {});
  std::string text = "The edit:\n";
  int lingering_ranks = 0;
  for (const Role role : api::kRoles) {
    const render::RoleRendering& old_role = render::RoleOf(before, role);
    const render::RoleRendering& new_role = render::RoleOf(after, role);
    text += fmt::format("  {:<8} {}\n", api::RoleName(role), RoleChange(old_role, new_role));
    if (role != Role::kRouter && old_role.template_hash != new_role.template_hash) {
      lingering_ranks += std::min(old_role.replicas, new_role.replicas) *
                         api::EngineRoleOf(running.spec, role).layout.WorldSize();
    }
  }
  if (before.revision != after.revision) {
    text += "  The revision changes, so new instances pair only with each other.\n";
  }
  if (lingering_ranks > 0 && running.spec.devices.per_node > 0) {
    text += fmt::format("  Old instances hold up to {} more until new ones can serve.\n",
                        Count(lingering_ranks, "device"));
  }
  return text;
}

}  // namespace

std::string PlanReport(const std::vector<PDDeployment>& deployments,
                       const std::vector<PDDeployment>& running) {
  std::vector<std::string> reports;
  for (const PDDeployment& deployment : deployments) {
    const auto namesake = std::ranges::find_if(running, [&](const PDDeployment& other) {
      return other.name == deployment.name && other.namespace_name == deployment.namespace_name;
    });
    std::string report = Needs(deployment);
    if (namesake != running.end()) {
      report += Changes(*namesake, deployment);
    } else if (!running.empty()) {
      report += fmt::format("The old manifest has no {}/{}, so all of this is new.\n",
                            deployment.namespace_name, deployment.name);
    }
    reports.push_back(report);
  }
  return fmt::format("{}", fmt::join(reports, "\n"));
}

}  // namespace tandem::cli
