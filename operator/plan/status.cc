#include "operator/plan/status.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "operator/kube/fields.h"
#include "operator/plan/blame.h"
#include "operator/plan/census.h"
#include "operator/plan/conditions.h"
#include "operator/plan/counts.h"
#include "operator/plan/failure_log.h"
#include "operator/plan/replacement.h"
#include "operator/plan/setback.h"
#include "operator/plan/sightings.h"

namespace tandem::plan {
namespace {

using api::Role;
using kube::At;
using kube::TextAt;
using nlohmann::json;

struct Conditions {
  Condition accepted;
  Condition available;
  Condition progressing;
  Condition ready;
};

// Those of the wanted instances that exist.
PodList WantedPods(const RoleCensus& role) {
  PodList pods;
  for (const Instance& instance : role.wanted) {
    std::ranges::remove_copy(instance.pods, std::back_inserter(pods), nullptr);
  }
  return pods;
}

std::string_view UnitOf(const std::vector<Instance>& instances) {
  return instances.front().pods.size() > 1 ? "instances" : "pods";
}

bool HasServices(const render::Rendering& rendering, const Observed& observed) {
  return std::ranges::all_of(rendering.services, [&](const json& rendered) {
    return std::ranges::any_of(observed.services, [&](const ObservedService& service) {
      return service.meta.key == kube::MetaOf(rendered).key && !service.meta.deleting;
    });
  });
}

// What is still to happen. Empty once all is as the rendering asks.
std::vector<std::string> Outstanding(const Census& census, const render::Rendering& rendering,
                                     bool has_services) {
  std::vector<std::string> parts;
  for (const Role role : api::kRoles) {
    const RoleCensus& pods = census.Of(role);
    const std::string_view name = api::RoleName(role);
    if (const auto ready = std::ranges::count_if(pods.wanted, &Instance::IsWell);
        ready < std::ssize(pods.wanted)) {
      parts.push_back(fmt::format("{} of {} {} {} are ready", ready, pods.wanted.size(), name,
                                  UnitOf(pods.wanted)));
    }
    if (auto awaited = DescribeAwaitedPod(pods, render::RoleOf(rendering, role))) {
      parts.push_back(*std::move(awaited));
    }
    const PodList wanted = WantedPods(pods);
    const auto terminating =
        std::ranges::find_if(wanted, [](const ObservedPod* pod) { return pod->meta.deleting; });
    if (terminating != wanted.end()) {
      parts.push_back(
          fmt::format("pod {} is replaced once it has terminated", (*terminating)->meta.key.name));
    }
    if (!pods.outgoing.empty()) {
      parts.push_back(
          fmt::format("old {} {} left: {}", name, UnitOf(pods.outgoing), pods.outgoing.size()));
    }
  }
  if (!has_services) {
    parts.emplace_back("a Service is missing");
  }
  return parts;
}

Condition Serving() {
  return {true, "Serving", "a router, a prefill and a decode instance are ready"};
}

Conditions Judge(const Census& census, const render::Rendering& rendering, bool has_services,
                 const std::optional<Problem>& problem, const std::optional<Setback>& setback) {
  const auto any_role = [&](const auto& test) {
    return std::ranges::any_of(api::kRoles, [&](Role role) { return test(census.Of(role)); });
  };
  Conditions conditions{.accepted = {true, "Valid", "the spec is valid"}};
  const std::vector<std::string> outstanding = Outstanding(census, rendering, has_services);
  if (problem) {
    conditions.ready = {false, std::string(ReasonName(problem->reason)), problem->message};
    conditions.progressing = conditions.ready;
  } else if (setback) {
    conditions.ready = {false, setback->reason, setback->message};
    conditions.progressing = {true, setback->reason, setback->message};
  } else if (!outstanding.empty()) {
    const bool rolling = any_role([](const RoleCensus& role) { return !role.outgoing.empty(); });
    conditions.ready = {false, rolling ? "RollingOut" : "Starting",
                        fmt::format("{}", fmt::join(outstanding, "; "))};
    conditions.progressing = {true, conditions.ready.reason, conditions.ready.message};
  } else {
    const bool idle = any_role([](const RoleCensus& role) { return role.wanted.empty(); });
    conditions.ready = idle ? Condition{true, "ScaledToZero", "a role has 0 replicas"}
                            : Condition{true, "AllReady", "every pod is up to date and ready"};
    conditions.progressing = {false, "Complete", "nothing is left to do"};
  }
  conditions.available = has_services && CanServe(census)
                             ? Serving()
                             : Condition{false, conditions.ready.reason, conditions.ready.message};
  return conditions;
}

void Announce(const Conditions& conditions, const json& previous,
              std::vector<Announcement>& announcements) {
  const Condition& ready = conditions.ready;
  const bool is_told = std::ranges::count(announcements, ready.reason, &Announcement::reason) > 0;
  if (TextAt(FindCondition(previous, "Ready"), {"reason"}) != ready.reason && !is_told) {
    const bool stalled = !ready.holds && !conditions.progressing.holds;
    announcements.push_back({stalled, ready.reason, ready.message});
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

// `plan` has what does not come from the census or the conditions, with null for an absent field.
StatusPlan Assemble(const json& deployment, StatusPlan plan, const Observed& observed,
                    const Census& census, const Conditions& conditions, kube::WallTime now) {
  const json& previous = At(deployment, {"status"});
  const int64_t generation = kube::NumberAt(deployment, {"metadata", "generation"});
  json fields = std::exchange(plan.status, json::object());
  fields["observedGeneration"] = generation;
  for (const Role role : api::kRoles) {
    fields[api::RoleName(role)] = RoleCounts(role, census, observed);
  }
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

StatusPlan PlanStatus(const json& deployment, const render::Rendering& rendering,
                      const Observed& observed, const std::optional<Problem>& refusal,
                      kube::WallTime now) {
  const Census census(rendering, observed.pods);
  const ReplacementPlan replacing = PlanReplacements(deployment, rendering, observed, census, now);
  FailureLog log(ReadFailures(At(deployment, {"status"})));
  StatusPlan plan{.announcements = log.Record(SightFailures(observed)),
                  .review_at = log.EndSeries(replacing.unwell, rendering.budget.window, now)};
  std::ranges::copy(replacing.announcements, std::back_inserter(plan.announcements));
  if (replacing.review_at) {
    plan.review_at = std::min(plan.review_at.value_or(kube::WallTime::max()), *replacing.review_at);
  }
  plan.status = {{"url", rendering.url},
                 {"revision", rendering.revision},
                 {"failures", ListOf(log)},
                 {"recoveries", ToJson(replacing.recoveries)},
                 {"observedResume", nullptr}};
  if (!replacing.observed_resume.empty()) {
    plan.status["observedResume"] = replacing.observed_resume;
  }

  std::optional<Problem> problem = refusal ? refusal : replacing.hold;
  if (!problem) {
    problem = FirstPodProblem(census);
  }
  const Conditions conditions = Judge(census, rendering, HasServices(rendering, observed), problem,
                                      WorstSetback(census, observed, replacing.recoveries));
  return Assemble(deployment, std::move(plan), observed, census, conditions, now);
}

StatusPlan PlanRefusedStatus(const json& deployment, const std::string& mistakes,
                             const Observed& observed, kube::WallTime now) {
  FailureLog log(ReadFailures(At(deployment, {"status"})));
  StatusPlan plan{.announcements = log.Record(SightFailures(observed))};
  plan.status["failures"] = ListOf(log);
  for (const char* field : {"url", "revision", "recoveries", "observedResume"}) {
    plan.status[field] = At(deployment, {"status", field});
  }
  const Census census(render::Rendering(), observed.pods);
  const Condition refused = {false, "InvalidSpec", mistakes};
  const Conditions conditions = {.accepted = refused,
                                 .available = CanServe(census) ? Serving() : refused,
                                 .progressing = refused,
                                 .ready = refused};
  return Assemble(deployment, std::move(plan), observed, census, conditions, now);
}

}  // namespace tandem::plan
