#include "operator/cli/status/cluster_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <tuple>

#include "operator/api/types.h"
#include "operator/kube/fields.h"
#include "operator/plan/census.h"
#include "operator/plan/conditions.h"
#include "operator/plan/failure.h"
#include "operator/plan/recovery.h"
#include "operator/plan/verdict.h"
#include "operator/render/labels.h"

namespace tandem::cli {
namespace {

using kube::At;
using kube::NumberAt;
using kube::TextAt;
using nlohmann::json;
using Instances = std::map<std::string, InstanceReport>;

std::string ProblemOf(const plan::ObservedPod& pod) {
  if (pod.meta.deleting) {
    return "is terminating";
  }
  if (pod.problem) {
    return pod.problem->message;
  }
  if (!pod.scheduled && !pod.ready_since) {
    return "has no node yet";
  }
  return pod.init_step.empty() ? "" : "is running " + pod.init_step;
}

PodReport ReportOnPod(const plan::ObservedPod& pod) {
  return {.name = pod.meta.key.name,
          .instance = pod.InstanceName(),
          .node = pod.node,
          .ready = pod.ready_since.has_value(),
          .restarts = pod.agent_restarts,
          .problem = ProblemOf(pod)};
}

int LifeNumberOf(const plan::ObservedPod& pod) {
  return pod.place ? pod.place->life.number : 0;
}

// By the instances' names.
std::map<std::string, int> LatestLives(const plan::PodList& pods) {
  std::map<std::string, int> latest;
  for (const plan::ObservedPod* pod : pods) {
    int& number = latest[pod->InstanceName()];
    number = std::max(number, LifeNumberOf(*pod));
  }
  return latest;
}

InstanceReport& InstanceCalled(const std::string& name, Instances& instances) {
  return instances.try_emplace(name, InstanceReport{.name = name, .silence = Silence::kPending})
      .first->second;
}

void AddMember(const plan::ObservedPod& pod, InstanceReport& instance) {
  instance.role = pod.Label(render::kRoleLabel);
  if (pod.LifeName() != instance.name) {
    instance.life = pod.LifeName();
  }
  for (int member = static_cast<int>(instance.pods.size()); member < pod.Members(); ++member) {
    instance.pods.push_back({.name = pod.NameOfMember(member), .problem = "does not exist"});
  }
  instance.pods[pod.Member()] = ReportOnPod(pod);
  if (pod.Member() == 0 && (pod.agent_running || pod.meta.deleting)) {
    instance.silence = pod.meta.deleting ? Silence::kTerminating : Silence::kUnreachable;
  }
}

void AddPods(const plan::PodList& pods, Instances& instances, DeploymentReport& report) {
  const std::map<std::string, int> latest = LatestLives(pods);
  for (const plan::ObservedPod* pod : pods) {
    const std::string name = pod->InstanceName();
    const bool is_former = LifeNumberOf(*pod) < latest.at(name);
    if (pod->IsRouter()) {
      (is_former ? report.former_routers : report.routers).push_back(ReportOnPod(*pod));
    } else if (is_former) {
      InstanceCalled(name, instances).former_pods.push_back(ReportOnPod(*pod));
    } else {
      AddMember(*pod, InstanceCalled(name, instances));
    }
  }
}

void MarkOld(const json& status, const plan::PodList& pods, Instances& instances) {
  for (const plan::ObservedPod* pod : pods) {
    const std::string wanted = TextAt(status, {"templateHashes", pod->Label(render::kRoleLabel)});
    if (!wanted.empty() && pod->Label(render::kTemplateHashLabel) != wanted) {
      InstanceCalled(pod->InstanceName(), instances).old = true;
    }
  }
}

int64_t MaxReplacements(const json& deployment) {
  const json& given = At(deployment, {"spec", "recovery", "maxReplacements"});
  return given.is_number() ? given.get<int64_t>() : api::Spec().max_replacements;
}

void AddRecovery(const json& deployment, const plan::Recovery& recovery, InstanceReport& instance) {
  instance.replacements = recovery.replacements;
  instance.replacing = recovery.state == plan::RecoveryState::kReplacing;
  if (recovery.state == plan::RecoveryState::kHeld) {
    instance.held = fmt::format("maxReplacements ({}) is used up{}{}", MaxReplacements(deployment),
                                recovery.message.empty() ? "" : ": ", recovery.message);
  }
  if (recovery.replace_at) {
    instance.replace_at = kube::FormatTime(*recovery.replace_at);
  }
}

FailureReport ReportOnFailure(const plan::Failure& recorded) {
  FailureReport failure = {.instance = recorded.instance,
                           .pod = recorded.pod,
                           .node = recorded.node,
                           .cause = {.time = kube::FormatTime(recorded.time),
                                     .reason = recorded.reason,
                                     .message = recorded.message,
                                     .exit_code = recorded.exit_code,
                                     .last_lines = recorded.last_lines},
                           .began_open_trouble = recorded.first};
  if (recorded.rank) {
    failure.cause.ranks = {*recorded.rank};
  }
  if (recorded.recovery_milliseconds) {
    failure.cause.recovery_seconds = static_cast<double>(*recorded.recovery_milliseconds) / 1000;
  }
  // RUN/ID.
  const std::string& id = recorded.leader_id;
  if (const std::size_t slash = id.rfind('/'); slash != std::string::npos) {
    failure.run = id.substr(0, slash);
    std::from_chars(id.data() + slash + 1, id.data() + id.size(), failure.cause.id);
  }
  return failure;
}

void AddConditions(const json& deployment, DeploymentReport& report) {
  const json& status = At(deployment, {"status"});
  const json& ready = plan::FindCondition(status, "Ready");
  report.available = TextAt(plan::FindCondition(status, "Available"), {"status"}) == "True";
  report.refused = TextAt(plan::FindCondition(status, "Accepted"), {"status"}) == "False";
  report.ready = TextAt(ready, {"status"}) == "True";
  if (NumberAt(status, {"observedGeneration"}) !=
      NumberAt(deployment, {"metadata", "generation"})) {
    report.notes.emplace_back("the operator has not seen the latest spec; is it running?");
  }
  if (!ready.empty() && TextAt(ready, {"reason"}) != "AllReady") {
    // A stall's message is Ready's, with for how long it has been so.
    const json& progressing = plan::FindCondition(status, "Progressing");
    const json& fuller =
        TextAt(progressing, {"reason"}) == plan::kStallReason ? progressing : ready;
    report.notes.push_back(TextAt(ready, {"reason"}) + ": " + TextAt(fuller, {"message"}));
  }
}

std::string ScalerOf(const json& deployment, api::Role role) {
  if (role == api::Role::kRouter ||
      At(deployment, {"spec", api::RoleName(role)}).contains("replicas")) {
    return "";
  }
  return fmt::format("{}-{}", TextAt(deployment, {"metadata", "name"}), api::RoleName(role));
}

void AddRoles(const json& deployment, DeploymentReport& report) {
  const json& status = At(deployment, {"status"});
  for (const api::Role role : api::kRoles) {
    const json& counts = At(status, {api::RoleName(role)});
    const auto count = [&](const char* key) { return static_cast<int>(NumberAt(counts, {key})); };
    if (counts.contains("desiredReplicas")) {
      report.roles.push_back({.name = std::string(api::RoleName(role)),
                              .desired = count("desiredReplicas"),
                              .existing = count("replicas"),
                              .ready = count("readyReplicas"),
                              .updated = count("updatedReplicas"),
                              .scaler = ScalerOf(deployment, role)});
    }
  }
  report.newer_rendering = At(status, {"newerRendering"}) == true;
}

std::string DescribeCounts(const json& deployment) {
  std::vector<std::string> parts;
  for (const char* role : {"prefill", "decode"}) {
    const json& counts = At(deployment, {"status", role});
    parts.push_back(fmt::format("{} {}/{} instances and {}/{} ranks", role,
                                NumberAt(counts, {"readyReplicas"}), NumberAt(counts, {"replicas"}),
                                NumberAt(counts, {"readyRanks"}), NumberAt(counts, {"ranks"})));
  }
  return fmt::format("ready, by the operator's count: {}", fmt::join(parts, "; "));
}

bool HasLostRanks(const InstanceReport& instance) {
  using api::AgentState;
  return instance.leader && (instance.leader->state == AgentState::kDegraded ||
                             instance.leader->state == AgentState::kRecovering ||
                             instance.leader->state == AgentState::kFailed);
}

bool IsUnreachable(const InstanceReport& instance) {
  return StateOf(instance) == "Unreachable";
}

// Prefill before decode, and index 9 before index 10.
auto Place(const InstanceReport& instance) {
  const std::string_view name = instance.name;
  return std::tuple(instance.role != "prefill", name.substr(0, name.rfind('-')), name.size(), name);
}

}  // namespace

DeploymentReport ReportOnCluster(const json& deployment,
                                 const Result<std::vector<plan::ObservedPod>>& pods) {
  const kube::ObjectMeta meta = kube::MetaOf(deployment);
  const json& status = At(deployment, {"status"});
  DeploymentReport report = {.name = meta.key.name,
                             .namespace_name = meta.key.namespace_name,
                             .url = TextAt(status, {"url"})};
  AddConditions(deployment, report);
  AddRoles(deployment, report);

  Instances instances;
  if (pods.ok()) {
    plan::PodList own;
    for (const plan::ObservedPod& pod : *pods) {
      if (pod.meta.controller.uid == meta.uid) {
        own.push_back(&pod);
      }
    }
    AddPods(own, instances, report);
    MarkOld(status, own, instances);
  } else {
    report.notes.push_back("cannot list its pods: " + pods.error().message);
    report.notes.push_back(DescribeCounts(deployment));
  }
  for (const plan::Recovery& recovery : plan::ReadRecoveries(status)) {
    if (recovery.state != plan::RecoveryState::kReplaced || instances.contains(recovery.instance)) {
      AddRecovery(deployment, recovery, InstanceCalled(recovery.instance, instances));
    }
  }
  for (auto& entry : instances) {
    report.instances.push_back(std::move(entry.second));
  }
  std::ranges::sort(report.instances, {}, Place);
  for (const plan::Failure& failure : plan::ReadFailures(status)) {
    report.failures.push_back(ReportOnFailure(failure));
  }
  return report;
}

void BelieveLeaders(DeploymentReport& report) {
  for (RoleReport& role : report.roles) {
    int instances = 0;
    int down = 0;
    for (const InstanceReport& instance : report.instances) {
      if (instance.role == role.name) {
        ++instances;
        down += HasLostRanks(instance) && !Serves(instance) ? 1 : 0;
      }
    }
    if (down > 0) {
      role.ready = std::min(role.ready, instances - down);
      report.available = report.available && down < instances;
    }
  }
  report.ready = report.ready && std::ranges::none_of(report.instances, HasLostRanks) &&
                 std::ranges::none_of(report.instances, IsUnreachable);
}

void NoteForbiddenLeaders(const json& deployment, DeploymentReport& report) {
  if (std::ranges::count(report.instances, Silence::kForbidden, &InstanceReport::silence) > 0) {
    report.notes.push_back(
        fmt::format("cannot read its ranks: you need the right to get pods/proxy in namespace {}",
                    report.namespace_name));
    report.notes.push_back(DescribeCounts(deployment));
  }
}

}  // namespace tandem::cli
