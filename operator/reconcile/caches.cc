#include "operator/reconcile/caches.h"

#include <fmt/core.h>

#include <utility>

#include "operator/plan/action.h"
#include "operator/render/labels.h"

namespace tandem::reconcile {
namespace {

Deployment KeepWhole(const nlohmann::json& object) {
  return {kube::MetaOf(object), object};
}

auto QueueOwner(runtime::WorkQueue& queue) {
  return [&queue](const kube::ObjectMeta& child) {
    if (!child.controller.name.empty()) {
      queue.Add({child.key.namespace_name, child.controller.name});
    }
  };
}

auto QueueAll(const runtime::Store<Deployment>& deployments, runtime::WorkQueue& queue) {
  return [&deployments, &queue] {
    for (const kube::ObjectKey& key : deployments.Keys()) {
      queue.Add(key);
    }
  };
}

template <typename Use>
void WithStore(Caches& caches, const kube::Resource& resource, const Use& use) {
  if (resource == kube::kPods) {
    use(caches.pods);
  } else if (resource == kube::kServices) {
    use(caches.services);
  } else if (resource == kube::kConfigMaps) {
    use(caches.config_maps);
  } else if (resource == kube::kDisruptionBudgets) {
    use(caches.budgets);
  } else if (resource == plan::kScalers) {
    use(caches.scalers);
  } else if (resource == kube::kPodGroups) {
    use(caches.pod_groups);
  } else {
    Abort("there is no cache of " + std::string(resource.plural));
  }
}

}  // namespace

Caches::Caches(runtime::WorkQueue& queue)
    : deployments(KeepWhole, [&queue](const kube::ObjectMeta& meta) { queue.Add(meta.key); }),
      config_maps(plan::ObserveConfigMap, QueueOwner(queue)),
      services(plan::ObserveService, QueueOwner(queue)),
      pods(plan::ObservePod, QueueOwner(queue)),
      budgets(plan::ObserveBudget, QueueOwner(queue)),
      scalers(plan::ObserveScaler, QueueOwner(queue), QueueAll(deployments, queue)),
      pod_groups(plan::ObservePodGroup, QueueOwner(queue), QueueAll(deployments, queue)) {}

std::vector<Source> Caches::Sources() {
  // The cluster's other objects never reach us.
  const auto ours = [](const kube::Resource& resource) {
    return kube::Selection{
        .resource = resource,
        .label_selector = fmt::format("{}={}", render::kManagedByLabel, render::kManagedByValue)};
  };
  return {{{.resource = kDeployments}, &deployments},
          {ours(kube::kConfigMaps), &config_maps},
          {ours(kube::kServices), &services},
          {ours(kube::kPods), &pods},
          {ours(kube::kDisruptionBudgets), &budgets},
          {.selection = ours(plan::kScalers), .mirror = &scalers, .is_optional = true},
          {.selection = ours(kube::kPodGroups), .mirror = &pod_groups, .is_optional = true}};
}

bool Caches::synced() const {
  return deployments.synced() && config_maps.synced() && services.synced() && pods.synced() &&
         budgets.synced() && scalers.synced() && pod_groups.synced();
}

plan::Observed Caches::ObjectsOf(const kube::ObjectMeta& deployment) const {
  return {.config_maps = config_maps.ControlledBy(deployment),
          .services = services.ControlledBy(deployment),
          .pods = pods.ControlledBy(deployment),
          .budgets = budgets.ControlledBy(deployment),
          .scalers = scalers.ControlledBy(deployment),
          .pod_groups = pod_groups.ControlledBy(deployment),
          .serves_scalers = !scalers.absent(),
          .serves_pod_groups = !pod_groups.absent()};
}

void Caches::RecordWrite(const kube::Resource& resource, nlohmann::json object) {
  WithStore(*this, resource, [&](auto& store) { store.RecordWrite(std::move(object)); });
}

void Caches::RecordDeletion(const kube::Resource& resource, const kube::ObjectMeta& deleted) {
  WithStore(*this, resource, [&](auto& store) { store.RecordDeletion(deleted); });
}

}  // namespace tandem::reconcile
