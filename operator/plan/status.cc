#include "operator/plan/status.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "operator/kube/fields.h"
#include "operator/plan/blame.h"
#include "operator/plan/census.h"
#include "operator/plan/conditions.h"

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

int CountReady(const std::vector<Instance>& instances) {
  return static_cast<int>(std::ranges::count_if(
      instances, [](const Instance& instance) { return instance.ReadyBy(); }));
}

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

json Counts(const RoleCensus& role) {
  const auto updated = std::ranges::count_if(role.wanted, &Instance::Exists);
  return {{"replicas", updated + std::ssize(role.outgoing)},
          {"readyReplicas", CountReady(role.wanted) + CountReady(role.outgoing)},
          {"updatedReplicas", updated}};
}

// The spec cannot say: it may have changed since the pod was made.
int RanksOf(const ObservedPod& pod, const Observed& observed) {
  for (const ObservedConfigMap& config_map : observed.config_maps) {
    if (std::ranges::count(pod.config_maps, config_map.meta.key.name) > 0) {
      return config_map.ranks_per_pod;
    }
  }
  return 1;
}

json RankCounts(const RoleCensus& role, const Observed& observed) {
  int existing = 0;
  int ready = 0;
  for (const std::vector<Instance>* instances : {&role.wanted, &role.outgoing}) {
    for (const Instance& instance : *instances) {
      int ranks = 0;
      for (const ObservedPod* pod : instance.pods) {
        ranks += pod != nullptr && pod->live() ? RanksOf(*pod, observed) : 0;
      }
      existing += ranks;
      ready += instance.ReadyBy() ? ranks : 0;
    }
  }
  return {{"ranks", existing}, {"readyRanks", ready}};
}

bool CanServe(const Census& census) {
  const RoleCensus& routers = census.Of(Role::kRouter);
  return CountReady(routers.wanted) + CountReady(routers.outgoing) > 0 &&
         !census.ServingRevisions(kube::WallTime::max()).empty();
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
    if (const int ready = CountReady(pods.wanted); ready < std::ssize(pods.wanted)) {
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
                 const std::optional<Problem>& problem) {
  const auto any_role = [&](const auto& test) {
    return std::ranges::any_of(api::kRoles, [&](Role role) { return test(census.Of(role)); });
  };
  Conditions conditions{.accepted = {true, "Valid", "the spec is valid"}};
  const std::vector<std::string> outstanding = Outstanding(census, rendering, has_services);
  if (problem) {
    conditions.ready = {false, std::string(ReasonName(problem->reason)), problem->message};
    conditions.progressing = conditions.ready;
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

std::vector<Announcement> Announce(const Conditions& conditions, const json& previous) {
  std::vector<Announcement> announcements;
  const Condition& ready = conditions.ready;
  if (TextAt(FindCondition(previous, "Ready"), {"reason"}) != ready.reason) {
    const bool stalled = !ready.holds && !conditions.progressing.holds;
    announcements.push_back({stalled, ready.reason, ready.message});
  }
  const Condition& available = conditions.available;
  if ((TextAt(FindCondition(previous, "Available"), {"status"}) == "True") != available.holds) {
    announcements.push_back(
        {!available.holds, available.holds ? "Available" : "Unavailable", available.message});
  }
  return announcements;
}

// `status` has the fields that do not come from the census or the conditions.
StatusPlan Assemble(const json& deployment, json status, const Observed& observed,
                    const Census& census, const Conditions& conditions, kube::WallTime now) {
  const json& previous = At(deployment, {"status"});
  const int64_t generation = kube::NumberAt(deployment, {"metadata", "generation"});
  status["observedGeneration"] = generation;
  for (const Role role : api::kRoles) {
    status[api::RoleName(role)] = Counts(census.Of(role));
  }
  for (const Role role : api::kEngineRoles) {
    status[api::RoleName(role)].update(RankCounts(census.Of(role), observed));
  }
  bool changed = false;
  for (const auto& field : status.items()) {
    changed = changed || field.value() != At(previous, {field.key()});
  }
  // Compared one by one, since others may add conditions of their own.
  for (const auto& [type, condition] :
       {std::pair("Accepted", &conditions.accepted), std::pair("Available", &conditions.available),
        std::pair("Progressing", &conditions.progressing), std::pair("Ready", &conditions.ready)}) {
    json entry = ConditionEntry(type, *condition, generation, previous, now);
    changed = changed || entry != FindCondition(previous, type);
    status["conditions"].push_back(std::move(entry));
  }
  return {std::move(status), changed, Announce(conditions, previous)};
}

}  // namespace

StatusPlan PlanStatus(const json& deployment, const render::Rendering& rendering,
                      const Observed& observed, const std::optional<Problem>& refusal,
                      kube::WallTime now) {
  const Census census(rendering, observed.pods);
  const Conditions conditions = Judge(census, rendering, HasServices(rendering, observed),
                                      refusal ? refusal : FirstPodProblem(census));
  return Assemble(deployment, {{"url", rendering.url}, {"revision", rendering.revision}}, observed,
                  census, conditions, now);
}

StatusPlan PlanRefusedStatus(const json& deployment, const std::string& mistakes,
                             const Observed& observed, kube::WallTime now) {
  json status = json::object();
  for (const char* field : {"url", "revision"}) {
    if (const json& value = At(deployment, {"status", field}); !value.is_null()) {
      status[field] = value;
    }
  }
  const Census census(render::Rendering(), observed.pods);
  const Condition refused = {false, "InvalidSpec", mistakes};
  const Conditions conditions = {.accepted = refused,
                                 .available = CanServe(census) ? Serving() : refused,
                                 .progressing = refused,
                                 .ready = refused};
  return Assemble(deployment, std::move(status), observed, census, conditions, now);
}

}  // namespace tandem::plan
