#include "operator/render/placement.h"

#include "operator/api/overlay.h"
#include "operator/render/object.h"

namespace tandem::render {
namespace {

using nlohmann::json;

constexpr const char* kGroupAnnotation = "scheduling.k8s.io/group-name";

bool HasGang(const api::Spec& spec, api::Role role) {
  return spec.placement.gang == api::Gang::kVolcano && role != api::Role::kRouter;
}

}  // namespace

void ApplyPlacement(const api::Spec& spec, api::Role role, json& pod) {
  if (HasGang(spec, role)) {
    pod["spec"].emplace("schedulerName", "volcano");
    pod["metadata"]["annotations"][kGroupAnnotation] = "";
  }
}

json PodGroupTemplate(const api::PDDeployment& deployment, api::Role role, const json& /*pod*/) {
  if (!HasGang(deployment.spec, role)) {
    return {};
  }
  json group = OwnedObject(deployment, "PodGroup", "scheduling.volcano.sh/v1beta1");
  group["spec"]["minMember"] = api::EngineRoleOf(deployment.spec, role).layout.pods;
  return group;
}

void PlaceInLife(const std::string& name, const json& /*labels*/, json& pod) {
  const json::json_pointer group = "/metadata/annotations"_json_pointer / kGroupAnnotation;
  if (api::ValueAt(pod, group) == "") {
    pod[group] = name;
  }
}

}  // namespace tandem::render
