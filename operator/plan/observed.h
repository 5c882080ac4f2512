#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "operator/kube/object.h"
#include "operator/kube/timestamp.h"
#include "operator/plan/agent_report.h"
#include "operator/plan/problem.h"
#include "operator/render/names.h"

// As much of a deployment's objects as planning needs. Whole pods would take ten times the memory.
namespace tandem::plan {

using Labels = std::map<std::string, std::string, std::less<>>;

struct ObservedConfigMap {
  kube::ObjectMeta meta;
  Labels labels;
  int ranks_per_pod = 1;
  kube::WallTime created;
  // Null for an agent's configuration.
  std::shared_ptr<const std::string> stored_rendering;
};

struct ObservedService {
  kube::ObjectMeta meta;
  Labels labels;
  nlohmann::json spec;
};

// It keeps none of the data.
struct ObservedSecret {
  kube::ObjectMeta meta;
  Labels labels;
  // Nothing if that is at once, as when someone has changed the data.
  std::optional<kube::WallTime> renew_at;
};

// A PodDisruptionBudget or a NetworkPolicy.
struct ObservedSpec {
  kube::ObjectMeta meta;
  Labels labels;
  // As text, which takes a fraction of the memory.
  std::string spec;
};

struct ObservedScaler {
  kube::ObjectMeta meta;
  int64_t replicas = 0;
  // Its status.
  int64_t reported_replicas = 0;
  std::string selector;
};

struct ObservedPodGroup {
  kube::ObjectMeta meta;
  std::optional<render::ParsedName> place;
  // Volcano has placed pods under it.
  bool has_run = false;
};

// How the agent's or the router's container ended.
struct AgentExit {
  int code = 0;
  bool out_of_memory = false;
  // The runtime found it gone, as after its node has restarted.
  bool unwitnessed = false;
  kube::WallTime started;
  kube::WallTime time;
};

struct ObservedPod {
  kube::ObjectMeta meta;
  Labels labels;
  // By its name, which no one can edit. Nothing if that is not one of ours.
  std::optional<render::ParsedName> place;
  kube::WallTime created;
  // Set while it is ready.
  std::optional<kube::WallTime> ready_since;
  kube::WallTime readiness_changed;
  // When its grace period ends. Unknown until the watch shows a deletion.
  std::optional<kube::WallTime> deletion_deadline;
  // Kubernetes is taking it away: by eviction, preemption or a taint.
  bool disrupted = false;
  bool scheduled = false;
  std::string node;
  // Set while the control plane holds it unready because its node is silent.
  std::optional<kube::WallTime> node_lost_since;
  // Some container has run.
  bool started = false;
  // The same of the agent's. In a router's pod, these are all of the router's container.
  bool agent_started = false;
  bool agent_running = false;
  int agent_restarts = 0;
  // When its latest life began.
  kube::WallTime agent_start;
  // The latest, even if the agent runs again.
  std::optional<AgentExit> agent_exit;
  // The init container that is running. Empty for none.
  std::string init_step;
  // It has failed or succeeded, and will never run again.
  bool finished = false;
  std::vector<std::string> config_maps;
  // Its annotation of that name, or "" for none. Nothing if its agent does not read it.
  std::optional<std::string> chip_faults;
  // The same of its adapter order, which only a leader reads.
  std::optional<std::string> adapters;
  std::optional<Problem> problem;
  // Null but for a leader that has answered. ObservePod cannot know it.
  std::shared_ptr<const AgentReport> report;

  // Empty if it has no such label.
  [[nodiscard]] std::string_view Label(std::string_view key) const;
  [[nodiscard]] bool IsRouter() const;

  // How many pods its instance had when it was made, and its place among them.
  [[nodiscard]] int Members() const;
  [[nodiscard]] int Member() const;
  // The first outlasts the instance's pods. The second is what they, and their agents, go by.
  [[nodiscard]] std::string InstanceName() const;
  [[nodiscard]] std::string LifeName() const;
  // The name of a pod of the same life.
  [[nodiscard]] std::string NameOfMember(int member) const;

  [[nodiscard]] bool LacksNode() const {
    return problem && problem->reason == Reason::kUnschedulable;
  }

  // Whether it runs or may yet.
  [[nodiscard]] bool live() const { return !finished && !meta.deleting; }
};

// A pod whose agent had started, and which then went without the operator's doing.
struct LostPod {
  // As it was before.
  ObservedPod pod;
  kube::WallTime time;
  // Why its node ended it. Nothing if it was deleted.
  std::optional<std::string> failure;
};

// The objects that one deployment controls, each kind in order of name.
struct Observed {
  std::vector<ObservedConfigMap> config_maps;
  std::vector<ObservedService> services;
  std::vector<ObservedPod> pods;
  // Of late.
  std::vector<LostPod> lost_pods;
  std::vector<ObservedSpec> budgets;
  std::vector<ObservedSecret> secrets;
  std::vector<ObservedSpec> network_policies;
  std::vector<ObservedScaler> scalers;
  std::vector<ObservedPodGroup> pod_groups;
  // By node, as pods are to be told, with "" for none. A node whose faults are unknown is left out.
  std::map<std::string, std::string, std::less<>> chip_faults;
  // Whether the cluster has those CRDs.
  bool serves_scalers = true;
  bool serves_pod_groups = true;

  // The spec cannot say: it may have changed since the pod was made.
  [[nodiscard]] int RanksOf(const ObservedPod& pod) const;
};

Labels LabelsOf(const nlohmann::json& object);

ObservedConfigMap ObserveConfigMap(const nlohmann::json& config_map);
ObservedService ObserveService(const nlohmann::json& service);
ObservedSpec ObserveSpec(const nlohmann::json& object);
ObservedScaler ObserveScaler(const nlohmann::json& scaler);
ObservedPodGroup ObservePodGroup(const nlohmann::json& pod_group);
ObservedPod ObservePod(const nlohmann::json& pod);

}  // namespace tandem::plan
