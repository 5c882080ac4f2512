#include "operator/plan/verdict.h"

#include <fmt/format.h>

#include <algorithm>

#include "operator/plan/actions.h"
#include "operator/plan/adapters.h"
#include "operator/plan/blame.h"
#include "operator/plan/counts.h"
#include "operator/plan/progress.h"
#include "operator/plan/review.h"

namespace tandem::plan {
namespace {

using api::Role;

Condition Serving() {
  return {true, "Serving", "a router, a prefill and a decode instance are ready"};
}

template <typename Test>
bool AnyRole(const Test& test) {
  return std::ranges::any_of(api::kRoles, test);
}

std::optional<Problem> FirstProblem(const render::Rendering& rendering, const Observed& observed,
                                    const Census& census) {
  if (LacksGang(rendering.decode, observed)) {
    return Problem{Reason::kGangUnavailable,
                   "placement.gang is Volcano, but the cluster has no podgroups.scheduling."
                   "volcano.sh; install Volcano, or remove the field. Until then no prefill or "
                   "decode pod is created"};
  }
  if (auto problem = FirstPodProblem(census)) {
    return problem;
  }
  const auto needs_scaler = [&](Role role) {
    return !render::RoleOf(rendering, role).scaler.is_null();
  };
  if (!observed.serves_scalers && AnyRole(needs_scaler)) {
    return Problem{Reason::kScalerUnavailable,
                   "the cluster has no pdscalers.serving.tandem.dev, so a role without replicas "
                   "keeps its count; apply Tandem's CRDs"};
  }
  return std::nullopt;
}

Condition Finished(const Intent& intent, const Census& census, const Progress& progress) {
  const std::string hint =
      intent.has_newer ? "; this operator has another rendering: change rollout.refresh to take it"
                       : "";
  if (AnyRole([&](Role role) { return census.Of(role).wanted.empty(); })) {
    return {true, "ScaledToZero", "a role has 0 replicas" + hint};
  }
  if (progress.has_old) {
    return {true, "Partitioned", "every pod is ready, and rollout.partition keeps old ones" + hint};
  }
  return {true, "AllReady", "every pod is up to date and ready" + hint};
}

// A known problem stays the reason of Ready.
void JudgeStall(const Intent& intent, const Census& census, bool has_problem,
                Conditions& conditions) {
  std::string cause = conditions.ready.message;
  if (const auto late = has_problem ? std::nullopt : DescribeLatePod(census)) {
    cause += "; " + *late;
  }
  conditions.progressing = {false, kStallReason,
                            fmt::format("no progress for {} s: {}",
                                        intent.rendering.rollout.progress_deadline_seconds, cause)};
  if (!has_problem) {
    conditions.ready = conditions.progressing;
  }
}

}  // namespace

Conditions Judge(const Intent& intent, const Observed& observed, const Census& census,
                 const Troubles& troubles, kube::WallTime now) {
  const Progress progress = MeasureProgress(intent, observed, census, now);
  const std::string outstanding = fmt::format("{}", fmt::join(progress.outstanding, "; "));
  const bool paused = intent.rendering.rollout.paused && progress.has_old;
  const std::optional<Problem> problem =
      troubles.problem ? troubles.problem : FirstProblem(intent.rendering, observed, census);

  Conditions conditions{.accepted = {true, "Valid", "the spec is valid"}};
  bool may_stall = false;
  if (problem) {
    conditions.ready = {false, std::string(ReasonName(problem->reason)), problem->message};
    conditions.progressing = conditions.ready;
    may_stall = progress.has_old && !outstanding.empty() && !paused &&
                problem->reason != Reason::kInstanceHeld;
  } else if (troubles.setback) {
    conditions.ready = {false, troubles.setback->reason, troubles.setback->message};
    conditions.progressing = {true, conditions.ready.reason, conditions.ready.message};
  } else if (outstanding.empty() && troubles.adapters) {
    conditions.ready = *troubles.adapters;
    conditions.progressing = conditions.ready;
    conditions.progressing.holds = conditions.ready.reason == kLoadingAdaptersReason;
  } else if (outstanding.empty()) {
    conditions.ready = Finished(intent, census, progress);
    conditions.progressing = {false, "Complete", "nothing is left to do"};
  } else if (paused) {
    conditions.ready = {false, kPausedReason, "rollout.paused is set; " + outstanding};
    conditions.progressing = conditions.ready;
  } else {
    const bool rolling = AnyRole([&](Role role) { return !census.Of(role).outgoing.empty(); });
    conditions.ready = {false, rolling ? "RollingOut" : "Starting", outstanding};
    conditions.progressing = {true, conditions.ready.reason, conditions.ready.message};
    may_stall = true;
  }
  if (may_stall && HasCome(progress.deadline, now, conditions.review_at)) {
    JudgeStall(intent, census, problem.has_value(), conditions);
  }
  conditions.available = progress.has_services && CanServe(census)
                             ? Serving()
                             : Condition{false, conditions.ready.reason, conditions.ready.message};
  return conditions;
}

Conditions JudgeRefused(const Census& census, const std::string& mistakes) {
  const Condition refused = {false, "InvalidSpec", mistakes};
  return {.accepted = refused,
          .available = CanServe(census) ? Serving() : refused,
          .progressing = refused,
          .ready = refused};
}

}  // namespace tandem::plan
