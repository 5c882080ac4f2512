#include "operator/render/stored.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "operator/api/layout_request.h"
#include "operator/api/overlay.h"
#include "operator/render/labels.h"
#include "operator/render/names.h"
#include "operator/render/object.h"

namespace tandem::render {
namespace {

using api::Role;
using nlohmann::json;

constexpr int kFormat = 1;
constexpr const char* kRenewedFromAnnotation = "serving.tandem.dev/renewed-from";

// Also drops a section that is left empty, which means the same as none.
void Remove(json& spec, std::string_view section, std::string_view field) {
  const auto found = spec.find(section);
  if (found == spec.end() || !found->is_object()) {
    return;
  }
  found->erase(field);
  if (found->empty()) {
    spec.erase(found);
  }
}

json WriteRole(const Rendering& rendering, Role role) {
  const RoleRendering& pods = RoleOf(rendering, role);
  return {
      {"templateHash", pods.template_hash},
      {"podsPerReplica", pods.pods_per_replica},
      {"leadersService", pods.leaders_service},
      {"leadersAddress", pods.leaders_address},
      {"pod", WithoutOwner(pods.pod_template)},
      {"podGroup", WithoutOwner(pods.pod_group_template)},
      {"configMap", role == Role::kRouter ? json() : WithoutOwner(ConfigMapOf(rendering, role))}};
}

// Whatever the document says, the object is in the namespace of `sibling` and has its owner.
json Adopted(json object, const json& sibling) {
  const json& model = sibling.at("metadata");
  json& metadata = object.at("metadata");
  metadata["namespace"] = model.at("namespace");
  metadata["ownerReferences"] = model.value("ownerReferences", json::array());
  for (const std::string_view label : {kManagedByLabel, kDeploymentLabel}) {
    metadata["labels"][label] = model.at("labels").at(label);
  }
  return object;
}

// Throws, or returns false, for a role from which no pod can be made.
bool ReadRole(const json& stored, Role role, Rendering& rendering) {
  const json& sibling = rendering.services.front();
  RoleRendering& pods = RoleOf(rendering, role);
  pods.template_hash = stored.at("templateHash");
  pods.pods_per_replica = stored.at("podsPerReplica");
  pods.leaders_service = stored.at("leadersService");
  pods.leaders_address = stored.at("leadersAddress");
  pods.pod_template = Adopted(stored.at("pod"), sibling);
  pods.pod_group_template = nullptr;
  if (const json& group = stored.at("podGroup"); !group.is_null()) {
    pods.pod_group_template = Adopted(group, sibling);
  }
  if (role != Role::kRouter) {
    ConfigMapOf(rendering, role) = Adopted(stored.at("configMap"), sibling);
  }
  const std::string name = MakePod(pods, 0).at("metadata").at("name");
  return name.find("-" + pods.template_hash + "-") != std::string::npos &&
         pods.template_hash.size() == kShortHashLength &&
         pods.pods_per_replica >= api::kPodsPerReplicaRange.min &&
         pods.pods_per_replica <= api::kPodsPerReplicaRange.max;
}

}  // namespace

json SpecOfPods(json spec) {
  for (const Role role : api::kRoles) {
    Remove(spec, api::RoleName(role), "replicas");
  }
  for (const std::string_view field :
       {"maxSurge", "maxUnavailable", "partition", "paused", "progressDeadlineSeconds"}) {
    Remove(spec, "rollout", field);
  }
  Remove(spec, "model", "adapters");
  Remove(spec, "router", "service");
  Remove(spec, "recovery", "maxReplacements");
  if (spec.is_object()) {
    spec.erase("networkPolicy");
  }
  return spec;
}

std::string StoredName(const api::PDDeployment& deployment, const json& spec_of_pods, int renewal) {
  const json basis = renewal == 0 ? spec_of_pods : json::array({spec_of_pods, renewal});
  return fmt::format("{}-rendering-{}", deployment.name, ShortHash(basis));
}

json StoredConfigMap(const api::PDDeployment& deployment, const StoredRendering& stored) {
  json document = {{"format", kFormat},
                   {"generation", stored.generation},
                   {"renewal", stored.renewal},
                   {"spec", stored.spec},
                   {"image", stored.options.image},
                   {"imagePullPolicy", stored.options.image_pull_policy},
                   {"revision", stored.rendering.revision}};
  for (const Role role : api::kRoles) {
    document[api::RoleName(role)] = WriteRole(stored.rendering, role);
  }
  json config_map = OwnedObject(deployment, "ConfigMap");
  config_map["metadata"]["name"] = StoredName(deployment, stored.spec, stored.renewal);
  config_map["immutable"] = true;
  config_map["data"][kStoredRenderingKey] = document.dump();
  return config_map;
}

std::optional<StoredRendering> ReadStored(const json& document, const Rendering& current) {
  try {
    StoredRendering stored = {.generation = document.at("generation"),
                              .renewal = std::clamp(document.value("renewal", 0), 0, kMaxLives),
                              .spec = document.at("spec"),
                              .options = {document.at("image"), document.at("imagePullPolicy")},
                              .rendering = current};
    stored.rendering.revision = document.at("revision");
    for (const Role role : api::kRoles) {
      if (!ReadRole(document.at(api::RoleName(role)), role, stored.rendering)) {
        return std::nullopt;
      }
    }
    return stored;
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

void RenewPods(Rendering& rendering) {
  for (const Role role : api::kEngineRoles) {
    RoleRendering& pods = RoleOf(rendering, role);
    json& metadata = pods.pod_template["metadata"];
    metadata["annotations"].emplace(kRenewedFromAnnotation, pods.template_hash);
    pods.template_hash = ShortHash(json::array({"renewed", pods.template_hash}));
    metadata["labels"][kTemplateHashLabel] = pods.template_hash;
  }
}

std::string UnrenewedHash(const RoleRendering& role) {
  const json& original = api::ValueAt(role.pod_template, "/metadata/annotations"_json_pointer /
                                                             std::string(kRenewedFromAnnotation));
  return original.is_string() ? original.get<std::string>() : role.template_hash;
}

void CopyPods(Role role, const Rendering& from, Rendering& to) {
  const RoleRendering& source = RoleOf(from, role);
  RoleRendering& pods = RoleOf(to, role);
  pods.template_hash = source.template_hash;
  pods.pods_per_replica = source.pods_per_replica;
  pods.leaders_service = source.leaders_service;
  pods.leaders_address = source.leaders_address;
  pods.pod_template = source.pod_template;
  pods.pod_group_template = source.pod_group_template;
  if (role != Role::kRouter) {
    ConfigMapOf(to, role) = ConfigMapOf(from, role);
  }
}

}  // namespace tandem::render
