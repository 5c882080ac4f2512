#include "operator/plan/setback.h"

#include <fmt/core.h>

#include "operator/plan/blame.h"

namespace tandem::plan {
namespace {

std::string WhenReplaced(const Recovery& recovery) {
  return recovery.replace_at ? "at " + kube::FormatTime(*recovery.replace_at) : "now";
}

std::optional<Setback> FirstReplacement(const std::vector<Recovery>& recoveries) {
  for (const Recovery& recovery : recoveries) {
    if (recovery.state == RecoveryState::kReplacing || recovery.state == RecoveryState::kWaiting) {
      return Setback{"Replacing", fmt::format("instance {} gets new pods {}: {}", recovery.instance,
                                              WhenReplaced(recovery), recovery.message)};
    }
  }
  return std::nullopt;
}

std::optional<Setback> FirstIn(api::AgentState state, const Census& census,
                               const Observed& observed) {
  for (const api::Role role : api::kEngineRoles) {
    for (const Instance* tended : census.Tended(role)) {
      const Instance& instance = *tended;
      const AgentReport* report = instance.Report();
      if (report == nullptr || report->state != state) {
        continue;
      }
      const std::optional<Failure> failure = OpenFailure(instance, observed);
      return Setback{std::string(api::StateName(state)),
                     fmt::format("instance {} is restarting ranks{}",
                                 instance.ReportingLeader()->InstanceName(),
                                 failure ? " after " + Describe(*failure) : "")};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Setback> WorstSetback(const Census& census, const Observed& observed,
                                    const std::vector<Recovery>& recoveries) {
  if (auto replacement = FirstReplacement(recoveries)) {
    return replacement;
  }
  if (auto recovering = FirstIn(api::AgentState::kRecovering, census, observed)) {
    return recovering;
  }
  return FirstIn(api::AgentState::kDegraded, census, observed);
}

}  // namespace tandem::plan
