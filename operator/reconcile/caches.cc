#include "operator/reconcile/caches.h"

#include <fmt/core.h>

#include <utility>

#include "operator/plan/action.h"
#include "operator/plan/certificates.h"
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

auto QueueReadersOfFaults(const runtime::Store<plan::ObservedPod>& pods,
                          runtime::WorkQueue& queue) {
  return [&pods, &queue](std::optional<std::string_view> node) {
    pods.ForEach([&](const plan::ObservedPod& pod) {
      if (pod.chip_faults && pod.node == node.value_or(pod.node)) {
        QueueOwner(queue)(pod.meta);
      }
    });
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
  } else if (resource == kube::kSecrets) {
    use(caches.secrets);
  } else if (resource == kube::kNetworkPolicies) {
    use(caches.network_policies);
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
      budgets(plan::ObserveSpec, QueueOwner(queue)),
      secrets(plan::ObserveSecret, QueueOwner(queue), QueueAll(deployments, queue)),
      network_policies(plan::ObserveSpec, QueueOwner(queue), QueueAll(deployments, queue)),
      scalers(plan::ObserveScaler, QueueOwner(queue), QueueAll(deployments, queue)),
      pod_groups(plan::ObservePodGroup, QueueOwner(queue), QueueAll(deployments, queue)),
      node_faults(QueueReadersOfFaults(pods, queue)) {}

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
          {.selection = ours(kube::kSecrets),
           .mirror = &secrets,
           .loss_without = "no certificates are issued or renewed"},
          {.selection = ours(kube::kNetworkPolicies),
           .mirror = &network_policies,
           .loss_without = "no NetworkPolicy is kept"},
          {.selection = ours(plan::kScalers),
           .mirror = &scalers,
           .loss_without = "PDScalers set no counts"},
          {.selection = ours(kube::kPodGroups),
           .mirror = &pod_groups,
           .loss_without = "there is no gang scheduling"}};
}

Source Caches::ChipFaultSource() {
  return {.selection = NodeFaults::Selection(),
          .mirror = &node_faults,
          .loss_without = "NPU faults do not reach pods"};
}

bool Caches::synced() const {
  return deployments.synced() && config_maps.synced() && services.synced() && pods.synced() &&
         budgets.synced() && secrets.synced() && network_policies.synced() && scalers.synced() &&
         pod_groups.synced();
}

plan::Observed Caches::ObjectsOf(const kube::ObjectMeta& deployment) const {
  plan::Observed observed = {.config_maps = config_maps.ControlledBy(deployment),
                             .services = services.ControlledBy(deployment),
                             .pods = pods.ControlledBy(deployment),
                             .budgets = budgets.ControlledBy(deployment),
                             .secrets = secrets.ControlledBy(deployment),
                             .network_policies = network_policies.ControlledBy(deployment),
                             .scalers = scalers.ControlledBy(deployment),
                             .pod_groups = pod_groups.ControlledBy(deployment),
                             .serves_scalers = !scalers.absent(),
                             .serves_pod_groups = !pod_groups.absent()};
  for (const plan::ObservedPod& pod : observed.pods) {
    if (auto faults = pod.chip_faults ? node_faults.Of(pod.node) : std::nullopt) {
      observed.chip_faults[pod.node] = *std::move(faults);
    }
  }
  return observed;
}

void Caches::RecordWrite(const kube::Resource& resource, nlohmann::json object) {
  WithStore(*this, resource, [&](auto& store) { store.RecordWrite(std::move(object)); });
}

void Caches::RecordDeletion(const kube::Resource& resource, const kube::ObjectMeta& deleted) {
  WithStore(*this, resource, [&](auto& store) { store.RecordDeletion(deleted); });
}

}  // namespace tandem::reconcile
