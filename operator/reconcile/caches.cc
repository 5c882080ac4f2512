#include "operator/reconcile/caches.h"

#include <fmt/core.h>

#include <utility>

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

template <typename Use>
void WithStore(Caches& caches, const kube::Resource& resource, const Use& use) {
  if (resource == kube::kPods) {
    use(caches.pods);
  } else if (resource == kube::kServices) {
    use(caches.services);
  } else if (resource == kube::kConfigMaps) {
    use(caches.config_maps);
  } else {
    Abort("there is no cache of " + std::string(resource.plural));
  }
}

}  // namespace

Caches::Caches(runtime::WorkQueue& queue)
    : deployments(KeepWhole, [&queue](const kube::ObjectMeta& meta) { queue.Add(meta.key); }),
      config_maps(plan::ObserveConfigMap, QueueOwner(queue)),
      services(plan::ObserveService, QueueOwner(queue)),
      pods(plan::ObservePod, QueueOwner(queue)) {}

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
          {ours(kube::kPods), &pods}};
}

bool Caches::synced() const {
  return deployments.synced() && config_maps.synced() && services.synced() && pods.synced();
}

plan::Observed Caches::ObjectsOf(const kube::ObjectMeta& deployment) const {
  return {config_maps.ControlledBy(deployment), services.ControlledBy(deployment),
          pods.ControlledBy(deployment)};
}

void Caches::RecordWrite(const kube::Resource& resource, nlohmann::json object) {
  WithStore(*this, resource, [&](auto& store) { store.RecordWrite(std::move(object)); });
}

void Caches::RecordDeletion(const kube::Resource& resource, const kube::ObjectMeta& deleted) {
  WithStore(*this, resource, [&](auto& store) { store.RecordDeletion(deleted); });
}

}  // namespace tandem::reconcile
