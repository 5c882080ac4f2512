#pragma once

#include "operator/api/fields.h"
#include "operator/api/types.h"

namespace tandem::api {

// The scheduler of a gang whose template names none.
inline constexpr const char* kVolcanoScheduler = "volcano";

// On a pod, for Volcano: the names of its PodGroup and of that group's queue.
inline constexpr const char* kGroupAnnotation = "scheduling.k8s.io/group-name";
inline constexpr const char* kQueueAnnotation = "scheduling.volcano.sh/queue-name";

// With these, the PodGroup must fit into one of Volcano's HyperNodes.
inline constexpr const char* kNetworkModeAnnotation = "volcano.sh/network-topology-mode";
inline constexpr const char* kNetworkTierAnnotation = "volcano.sh/network-topology-highest-tier";

Placement ReadPlacement(Fields fields);

// Reports what in the roles' templates and layouts works against spec.placement. The spec may have
// other mistakes.
void CheckPlacement(const Spec& spec, FieldErrors& errors, FieldErrors& notes);

}  // namespace tandem::api
