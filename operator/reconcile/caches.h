#pragma once

#include <nlohmann/json.hpp>
#include <vector>

#include "operator/api/types.h"
#include "operator/kube/object.h"
#include "operator/plan/observed.h"
#include "operator/reconcile/node_faults.h"
#include "operator/runtime/store.h"
#include "operator/runtime/work_queue.h"

namespace tandem::reconcile {

inline constexpr kube::Resource kDeployments = {api::kApiVersion, api::kKind, api::kPlural};

struct Deployment {
  kube::ObjectMeta meta;
  nlohmann::json object;
};

// What to watch, and where it goes.
struct Source {
  kube::Selection selection;
  runtime::Mirror* mirror = nullptr;
  // What is lost without the kind's CRD or the right to list it. Empty if the operator needs it.
  std::string_view loss_without;
};

// What the operator knows of the cluster. Any change queues the deployment that it concerns.
struct Caches {
  explicit Caches(runtime::WorkQueue& queue);

  // In every namespace.
  std::vector<Source> Sources();
  // No pass waits for this one.
  Source ChipFaultSource();

  [[nodiscard]] bool synced() const;

  [[nodiscard]] plan::Observed ObjectsOf(const kube::ObjectMeta& deployment) const;

  // See runtime::Store. `resource` is one of a deployment's kinds of object.
  void RecordWrite(const kube::Resource& resource, nlohmann::json object);
  void RecordDeletion(const kube::Resource& resource, const kube::ObjectMeta& deleted);

  runtime::Store<Deployment> deployments;
  runtime::Store<plan::ObservedConfigMap> config_maps;
  runtime::Store<plan::ObservedService> services;
  runtime::Store<plan::ObservedPod> pods;
  runtime::Store<plan::ObservedSpec> budgets;
  runtime::Store<plan::ObservedSecret> secrets;
  runtime::Store<plan::ObservedSpec> network_policies;
  runtime::Store<plan::ObservedScaler> scalers;
  runtime::Store<plan::ObservedPodGroup> pod_groups;
  NodeFaults node_faults;
};

}  // namespace tandem::reconcile
