#include "operator/cli/plan_edit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "operator/plan/bounds.h"
#include "operator/render/render.h"

namespace tandem::cli {
namespace {

using api::Role;

// In instances.
struct RoleEdit {
  Role role = Role::kPrefill;
  int before = 0;
  int after = 0;
  // Whether instances that stay would get other pods.
  bool outdates = false;
  bool paused = false;
  // The old instances that are left in the end.
  int kept = 0;
  int surge = 0;
  int fewest_serving = 0;

  [[nodiscard]] bool Restarts() const { return outdates && kept < std::min(before, after); }
};

// A new revision is of no use in one role alone, so the operator gives it to neither.
bool PartitionBlocksRevision(const render::Rendering& before, const render::Rendering& after) {
  const auto stays_whole = [&](Role role) {
    const plan::Bounds bounds = plan::BoundsOf(after, role);
    return bounds.replicas > 0 && bounds.partition == bounds.replicas &&
           render::RoleOf(before, role).replicas > 0;
  };
  return before.revision != after.revision && std::ranges::any_of(api::kEngineRoles, stays_whole);
}

RoleEdit EditOf(const render::Rendering& before, const render::Rendering& after, Role role) {
  const plan::Bounds bounds = plan::BoundsOf(after, role);
  const render::RoleRendering& old_role = render::RoleOf(before, role);
  const int staying = std::min(old_role.replicas, bounds.replicas);
  const bool differs = old_role.template_hash != render::RoleOf(after, role).template_hash;
  const bool keeps_all =
      after.rollout.paused || (role != Role::kRouter && PartitionBlocksRevision(before, after));
  return {.role = role,
          .before = old_role.replicas,
          .after = bounds.replicas,
          .outdates = differs && staying > 0,
          .paused = after.rollout.paused,
          .kept = keeps_all ? bounds.replicas : bounds.partition,
          .surge = bounds.ceiling - bounds.replicas,
          .fewest_serving = std::min(bounds.floor, old_role.replicas)};
}

std::string DescribeRole(const RoleEdit& edit) {
  const std::string_view noun = edit.role == Role::kRouter ? "pod" : "instance";
  if (edit.Restarts()) {
    const std::string kept =
        edit.kept == 0 ? "" : fmt::format("; the partition keeps {}", edit.kept);
    return fmt::format("restarts: {} replaced by {}, with up to {} extra and at least {} serving{}",
                       Count(edit.before - edit.kept, noun), edit.after - edit.kept,
                       std::min(edit.surge, edit.before - edit.kept), edit.fewest_serving, kept);
  }
  std::string scaling;
  if (edit.after != edit.before) {
    scaling = (edit.after > edit.before ? "adds " : "removes ") +
              Count(std::abs(edit.after - edit.before), noun);
  }
  if (!edit.outdates) {
    return scaling.empty() ? "unchanged" : scaling;
  }
  return fmt::format("{}{}keeps its old pods until {}", scaling, scaling.empty() ? "" : "; ",
                     edit.paused ? "the rollout is no longer paused" : "the partition is lowered");
}

// The most ranks that the role holds at once, old instances that still drain included.
int PeakRanks(const RoleEdit& edit, int old_size, int new_size) {
  if (!edit.outdates) {
    return std::max(edit.before * old_size, edit.after * new_size);
  }
  // A pause or a partition fills its share with old instances.
  const int most_old = std::max(edit.before, edit.kept);
  int peak = most_old * old_size;
  for (int fresh = 1; fresh <= edit.after - edit.kept; ++fresh) {
    const int old = std::min(most_old, edit.after + edit.surge - fresh);
    peak = std::max(peak, fresh * new_size + old * old_size);
  }
  return peak;
}

std::string DescribeCountOwner(const api::Spec& running, const api::PDDeployment& edited,
                               Role role) {
  if (!api::PodsOf(running, role).has_scaler || api::PodsOf(edited.spec, role).has_scaler) {
    return "";
  }
  return fmt::format("  The PDScaler {}-{} is deleted; its count is taken to be {}.\n", edited.name,
                     api::RoleName(role), api::PodsOf(running, role).replicas);
}

}  // namespace

std::string Count(int number, std::string_view noun) {
  return fmt::format("{} {}{}", number, noun, number == 1 ? "" : "s");
}

std::string_view UnitOf(const api::Spec& spec) {
  return spec.devices.per_node > 0 ? "device" : "rank";
}

void KeepScaledCounts(const api::Spec& running, api::Spec& edited) {
  for (const Role role : api::kEngineRoles) {
    api::EngineRole& settings = api::EngineRoleOf(edited, role);
    if (settings.pods.has_scaler) {
      // A new PDScaler never starts at 0.
      settings.pods.replicas = std::clamp(api::PodsOf(running, role).replicas, 1,
                                          api::kMaxPodsInRole / settings.layout.pods);
    }
  }
}

std::string DescribeEdit(const api::PDDeployment& running, const api::PDDeployment& edited) {
  const render::Rendering before = render::Render(running, {});
  const render::Rendering after = render::Render(edited, {});
  std::string text = "The edit:\n";
  std::string remarks;
  bool restarts = false;
  int peak = 0;
  int total = 0;
  for (const Role role : api::kRoles) {
    const RoleEdit edit = EditOf(before, after, role);
    text += fmt::format("  {:<8} {}\n", api::RoleName(role), DescribeRole(edit));
    if (role == Role::kRouter) {
      continue;
    }
    const int size = api::EngineRoleOf(edited.spec, role).layout.WorldSize();
    peak += PeakRanks(edit, api::EngineRoleOf(running.spec, role).layout.WorldSize(), size);
    total += edit.after * size;
    restarts = restarts || edit.Restarts();
    remarks += DescribeCountOwner(running.spec, edited, role);
    if (edit.Restarts() && edit.fewest_serving == 0 && edit.kept == 0) {
      remarks += fmt::format("  All of {} may be down at once, and nothing is served meanwhile.\n",
                             api::RoleName(role));
    }
  }
  if (before.revision != after.revision) {
    text += "  The revision changes, so new instances pair only with each other.\n";
  }
  if (before.adapters != after.adapters) {
    text += "  The adapters change, which restarts nothing.\n";
  }
  if (before.rollout.refresh != after.rollout.refresh) {
    text +=
        "  rollout.refresh changes, so each role that the operator now renders otherwise restarts "
        "too.\n";
  }
  if (restarts) {
    text += fmt::format("  At the peak it holds up to {}, {} more than the total.\n",
                        Count(peak, UnitOf(edited.spec)), std::max(peak - total, 0));
  }
  return text + remarks;
}

}  // namespace tandem::cli
