#include "operator/plan/status.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "operator/kube/fields.h"
#include "operator/plan/adapters.h"
#include "operator/plan/census.h"
#include "operator/plan/conditions.h"
#include "operator/plan/counts.h"
#include "operator/plan/failure_log.h"
#include "operator/plan/replacement.h"
#include "operator/plan/review.h"
#include "operator/plan/setback.h"
#include "operator/plan/sightings.h"
#include "operator/plan/verdict.h"

namespace tandem::plan {
namespace {

using api::Role;
using kube::At;
using kube::TextAt;
using nlohmann::json;

void Announce(const Conditions& conditions, const json& previous,
              std::vector<Announcement>& announcements) {
  const Condition& ready = conditions.ready;
  const bool is_told = std::ranges::count(announcements, ready.reason, &Announcement::reason) > 0;
  if (TextAt(FindCondition(previous, "Ready"), {"reason"}) != ready.reason && !is_told) {
    const bool stalled =
        !ready.holds && !conditions.progressing.holds && ready.reason != kPausedReason;
    announcements.push_back({stalled, ready.reason, ready.message});
  }
  const Condition& progressing = conditions.progressing;
  if (progressing.reason == kStallReason && ready.reason != kStallReason &&
      TextAt(FindCondition(previous, "Progressing"), {"reason"}) != kStallReason) {
    announcements.push_back({true, progressing.reason, progressing.message});
  }
  const Condition& available = conditions.available;
  if ((TextAt(FindCondition(previous, "Available"), {"status"}) == "True") != available.holds) {
    announcements.push_back(
        {!available.holds, available.holds ? "Available" : "Unavailable", available.message});
  }
}

// Null for an empty one.
json ListOf(const FailureLog& log) {
  json list;
  for (const Failure& failure : log.entries()) {
    list.push_back(ToJson(failure));
  }
  return list;
}

json TemplateHashes(const render::Rendering& rendering) {
  return {{"prefill", rendering.prefill.template_hash}, {"decode", rendering.decode.template_hash}};
}

void AddCounts(const Census& census, const Observed& observed, json& status) {
  for (const Role role : api::kRoles) {
    status[api::RoleName(role)] = RoleCounts(role, census, observed);
  }
}

// `plan` has all fields but the conditions and the generation, with null for an absent one.
StatusPlan Assemble(const json& deployment, StatusPlan plan, const Conditions& conditions,
                    kube::WallTime now) {
  const json& previous = At(deployment, {"status"});
  const int64_t generation = kube::NumberAt(deployment, {"metadata", "generation"});
  json fields = std::exchange(plan.status, json::object());
  fields["observedGeneration"] = generation;
  for (const auto& field : fields.items()) {
    plan.changed = plan.changed || field.value() != At(previous, {field.key()});
    if (!field.value().is_null()) {
      plan.status[field.key()] = std::move(field.value());
    }
  }
  // Compared one by one, since others may add conditions of their own.
  for (const auto& [type, condition] :
       {std::pair("Accepted", &conditions.accepted), std::pair("Available", &conditions.available),
        std::pair("Progressing", &conditions.progressing), std::pair("Ready", &conditions.ready)}) {
    json entry = ConditionEntry(type, *condition, generation, previous, now);
    plan.changed = plan.changed || entry != FindCondition(previous, type);
    plan.status["conditions"].push_back(std::move(entry));
  }
  Announce(conditions, previous, plan.announcements);
  return plan;
}

}  // namespace

StatusPlan PlanStatus(const json& deployment, const Intent& intent, const Observed& observed,
                      const std::optional<Problem>& refusal, kube::WallTime now) {
  const render::Rendering& rendering = intent.rendering;
  const Census census(rendering, observed.pods);
  const ReplacementPlan replacing = PlanReplacements(deployment, rendering, observed, census, now);
  FailureLog log(ReadFailures(At(deployment, {"status"})));
  StatusPlan plan{.announcements = log.Record(SightFailures(observed)),
                  .review_at = log.EndSeries(replacing.unwell, rendering.budget.window, now)};
  std::ranges::copy(replacing.announcements, std::back_inserter(plan.announcements));
  ReviewBy(replacing.review_at, plan.review_at);
  plan.status = {{"url", rendering.url},
                 {"revision", rendering.revision},
                 {"rendering", intent.stored_name},
                 {"templateHashes", TemplateHashes(rendering)},
                 {"newerRendering", intent.has_newer ? json(true) : json()},
                 {"failures", ListOf(log)},
                 {"recoveries", ToJson(replacing.recoveries)},
                 {"observedResume", nullptr}};
  if (!replacing.observed_resume.empty()) {
    plan.status["observedResume"] = replacing.observed_resume;
  }

  const AdapterVerdict adapters = JudgeAdapters(rendering, census);
  plan.status["adapters"] = adapters.list;
  const Troubles troubles = {.problem = refusal ? refusal : replacing.hold,
                             .setback = WorstSetback(census, observed, replacing.recoveries),
                             .adapters = adapters.unready};
  const Conditions conditions = Judge(intent, observed, census, troubles, now);
  ReviewBy(conditions.review_at, plan.review_at);
  AddCounts(census, observed, plan.status);
  return Assemble(deployment, std::move(plan), conditions, now);
}

StatusPlan PlanRefusedStatus(const json& deployment, const std::string& mistakes,
                             const Observed& observed, kube::WallTime now) {
  FailureLog log(ReadFailures(At(deployment, {"status"})));
  StatusPlan plan{.announcements = log.Record(SightFailures(observed))};
  plan.status["failures"] = ListOf(log);
  for (const char* field : {"url", "revision", "rendering", "templateHashes", "newerRendering",
                            "recoveries", "observedResume", "adapters"}) {
    plan.status[field] = At(deployment, {"status", field});
  }
  const Census census(render::Rendering(), observed.pods);
  AddCounts(census, observed, plan.status);
  for (const Role role : api::kRoles) {
    // A count that is not known must not read as 0, which upkeep would act on.
    const json& desired = At(deployment, {"status", api::RoleName(role), "desiredReplicas"});
    plan.status[api::RoleName(role)].merge_patch({{"desiredReplicas", desired}});
  }
  return Assemble(deployment, std::move(plan), JudgeRefused(census, mistakes), now);
}

}  // namespace tandem::plan
