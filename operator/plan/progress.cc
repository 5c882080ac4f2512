#include "operator/plan/progress.h"

#include <fmt/core.h>

#include <algorithm>

#include "operator/plan/action.h"
#include "operator/plan/blame.h"
#include "operator/plan/fleet.h"
#include "operator/plan/losses.h"

namespace tandem::plan {
namespace {

using api::Role;

std::string_view UnitOf(int pods_per_replica) {
  return pods_per_replica > 1 ? "instances" : "pods";
}

bool HasServices(const render::Rendering& rendering, const Observed& observed) {
  return std::ranges::all_of(rendering.services, [&](const nlohmann::json& rendered) {
    const ObservedService* service = FindCounterpart(observed.services, rendered);
    return service != nullptr && !service->meta.deleting;
  });
}

// The old instances that a partition keeps are no work left to do.
void DescribeRole(const Fleet& fleet, const render::RoleRendering& rendered,
                  const RoleCensus& census, std::vector<std::string>& parts) {
  const Role role = rendered.role;
  const std::string_view name = api::RoleName(role);
  int kept = 0;
  int kept_well = 0;
  for (const Replica& replica : fleet.Of(role).replicas) {
    const bool is_kept =
        kept < fleet.Of(role).kept || (kept == 0 && fleet.KeepsPartners(role, replica.revision));
    if (replica.kind == Replica::Kind::kOld && is_kept) {
      ++kept;
      kept_well += replica.instance->IsWell() ? 1 : 0;
    }
  }
  const auto ready = kept_well + std::ranges::count_if(census.wanted, &Instance::IsWell);
  if (ready < rendered.replicas) {
    parts.push_back(fmt::format("{} of {} {} {} are ready", ready, rendered.replicas, name,
                                UnitOf(rendered.pods_per_replica)));
  }
  if (auto awaited = DescribeStart(census, rendered)) {
    parts.push_back(*std::move(awaited));
  }
  if (const auto left = std::ssize(census.outgoing) - kept; left > 0) {
    const auto pods = static_cast<int>(census.outgoing.front().pods.size());
    parts.push_back(fmt::format("old {} {} left: {}", name, UnitOf(pods), left));
  }
}

// When a new pod last came or changed its readiness. An old one that drains is progress too.
kube::WallTime LastProgress(const Intent& intent, const Census& census, const Lives& lives,
                            kube::WallTime now) {
  kube::WallTime last = intent.to_store.is_null() ? intent.stored_at : now;
  for (const Role role : api::kRoles) {
    last = lives.Of(role).draining.empty() ? last : now;
    for (const Instance& instance : census.Of(role).wanted) {
      for (const ObservedPod* pod : instance.pods) {
        if (pod != nullptr) {
          last = std::max({last, pod->created, pod->readiness_changed});
        }
      }
    }
  }
  return last;
}

}  // namespace

Progress MeasureProgress(const Intent& intent, const Observed& observed, const Census& census,
                         kube::WallTime now) {
  const render::Rendering& rendering = intent.rendering;
  const Lives lives = SortLives(census, observed, {}, now);
  const Fleet fleet(intent, rendering, lives, /*paused=*/false, now);
  Progress progress = {.has_services = HasServices(rendering, observed)};
  for (const Role role : api::kRoles) {
    DescribeRole(fleet, render::RoleOf(rendering, role), census.Of(role), progress.outstanding);
    progress.has_old = progress.has_old || fleet.capacity().Total(role).old > 0;
  }
  if (!progress.has_services) {
    progress.outstanding.emplace_back("a Service is missing");
  }
  // The handover is a wait of our own making.
  const std::chrono::seconds allowed(rendering.rollout.progress_deadline_seconds);
  const auto is_ready = [](const Instance* instance) { return instance->ReadyBy(); };
  const bool only_hands_over = std::ranges::all_of(api::kRoles, [&](Role role) {
    return std::ranges::all_of(lives.Of(role).standing, is_ready);
  });
  progress.deadline = LastProgress(intent, census, lives, now) +
                      (only_hands_over ? allowed + kHandoverDelay : allowed);
  return progress;
}

}  // namespace tandem::plan
