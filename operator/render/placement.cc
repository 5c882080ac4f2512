#include "operator/render/placement.h"

#include <algorithm>
#include <charconv>

#include "operator/api/overlay.h"
#include "operator/api/placement.h"
#include "operator/render/labels.h"
#include "operator/render/object.h"
#include "operator/render/placement_resources.h"

namespace tandem::render {
namespace {

using nlohmann::json;

// Stored templates hold these two, so they must stay as they are.
constexpr const char* kOpenLife = "$(TANDEM_LIFE)";
constexpr const char* kOpenMember = "$(TANDEM_MEMBER)";

// Volcano treats the pods of a group that agree in this as alike.
constexpr const char* kTaskAnnotation = "volcano.sh/task-spec";

json::json_pointer Annotations() {
  return "/metadata/annotations"_json_pointer;
}

json::json_pointer RequiredAffinity() {
  return "/spec/affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution"_json_pointer;
}

json OpenLifeSelector() {
  return {{"matchLabels", {{kLifeLabel, kOpenLife}}}};
}

bool HasGang(const api::Spec& spec, api::Role role) {
  return spec.placement.gang == api::Gang::kVolcano && role != api::Role::kRouter;
}

bool NamesEviction(const json& toleration, const char* taint) {
  const json& effect = api::ValueAt(toleration, "/effect"_json_pointer);
  return api::ValueAt(toleration, "/key"_json_pointer) == taint &&
         // NOLINTNEXTLINE(readability-container-size-empty): no JSON string is empty().
         (effect.is_null() || effect == "" || effect == "NoExecute");
}

// The API server would otherwise add 300 s. These go first, because the first toleration that
// matches a taint counts, and a template's may match every taint.
void LeaveLostNodesAtOnce(json& pod_spec) {
  json& tolerations = pod_spec.emplace("tolerations", json::array()).first.value();
  for (const char* taint : {"node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready"}) {
    const auto names_it = [&](const json& toleration) { return NamesEviction(toleration, taint); };
    if (std::none_of(tolerations.begin(), tolerations.end(), names_it)) {
      const json toleration = {{"key", taint},
                               {"operator", "Exists"},
                               {"effect", "NoExecute"},
                               {"tolerationSeconds", 0}};
      tolerations.insert(tolerations.begin(), toleration);
    }
  }
}

// Volcano reads these annotations only from pods whose group it makes itself.
void AddGroupSettings(const json& annotations, json& group_spec) {
  if (annotations.contains(api::kQueueAnnotation)) {
    group_spec["queue"] = annotations.at(api::kQueueAnnotation);
  }
  if (annotations.contains(api::kNetworkModeAnnotation)) {
    group_spec["networkTopology"]["mode"] = annotations.at(api::kNetworkModeAnnotation);
  }
  if (annotations.contains(api::kNetworkTierAnnotation)) {
    const std::string text = annotations.at(api::kNetworkTierAnnotation);
    int tier = 0;
    std::from_chars(text.data(), text.data() + text.size(), tier);
    group_spec["networkTopology"]["highestTierAllowed"] = tier;
  }
}

}  // namespace

void ApplyPlacement(const api::Spec& spec, api::Role role, json& pod) {
  LeaveLostNodesAtOnce(pod["spec"]);
  if (HasGang(spec, role)) {
    pod["spec"].emplace("schedulerName", api::kVolcanoScheduler);
    pod[Annotations()][api::kGroupAnnotation] = kOpenLife;
    pod[Annotations()].emplace(kTaskAnnotation, api::RoleName(role));
  }
  if (!spec.placement.topology_key.empty() && role != api::Role::kRouter) {
    // The scheduler waives a term that the pod itself matches while no placed pod does. So a life's
    // first pod may take any domain, wherever the pods of earlier lives still are.
    pod[RequiredAffinity()].push_back(
        {{"topologyKey", spec.placement.topology_key}, {"labelSelector", OpenLifeSelector()}});
  }
}

json PodGroupTemplate(const api::PDDeployment& deployment, api::Role role, const json& pod) {
  if (!HasGang(deployment.spec, role)) {
    return {};
  }
  json group = OwnedObject(deployment, "PodGroup", "scheduling.volcano.sh/v1beta1");
  // Volcano and its plugins look for their labels and annotations, such as sp-block, on the group.
  group["metadata"]["labels"] = pod.at("metadata").at("labels");
  const json& annotations = pod.at(Annotations());
  for (const auto& item : annotations.items()) {
    if (item.value() != kOpenLife && item.value() != kOpenMember && item.key() != kTaskAnnotation) {
      group[Annotations()][item.key()] = item.value();
    }
  }

  json& spec = group["spec"];
  const int pods = api::EngineRoleOf(deployment.spec, role).layout.pods;
  spec["minMember"] = pods;
  // A queue admits a group by this, and the Ascend plugin passes over one that has no NPUs here.
  if (json requests = TotalRequests(pod.at("spec"), pods); !requests.empty()) {
    spec["minResources"] = std::move(requests);
  }
  if (pod.at("spec").contains("priorityClassName")) {
    spec["priorityClassName"] = pod.at("spec").at("priorityClassName");
  }
  AddGroupSettings(annotations, spec);
  return group;
}

void PlaceInLife(const std::string& name, const json& labels, json& pod) {
  if (pod.contains(Annotations())) {
    const std::string member = pod.at("metadata").at("labels").value(kMemberLabel, "0");
    for (json& value : pod[Annotations()]) {
      if (value == kOpenLife) {
        value = name;
      } else if (value == kOpenMember) {
        value = member;
      }
    }
  }
  if (pod.contains(RequiredAffinity())) {
    for (json& term : pod[RequiredAffinity()]) {
      if (api::ValueAt(term, "/labelSelector"_json_pointer) == OpenLifeSelector()) {
        term["labelSelector"]["matchLabels"] = labels;
      }
    }
  }
}

}  // namespace tandem::render
