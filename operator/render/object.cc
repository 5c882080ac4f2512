#include "operator/render/object.h"

#include "common/hash.h"
#include "operator/render/labels.h"

namespace tandem::render {

using nlohmann::json;

std::string ShortHash(const json& value) {
  return Sha256Hex(value.dump()).substr(0, kShortHashLength);
}

json OwnedObject(const api::PDDeployment& deployment, std::string_view kind,
                 std::string_view api_version) {
  json metadata = {
      {"namespace", deployment.namespace_name},
      {"labels", {{kManagedByLabel, kManagedByValue}, {kDeploymentLabel, deployment.name}}},
  };
  if (!deployment.uid.empty()) {
    metadata["ownerReferences"].push_back({
        {"apiVersion", api::kApiVersion},
        {"kind", api::kKind},
        {"name", deployment.name},
        {"uid", deployment.uid},
        {"controller", true},
        {"blockOwnerDeletion", true},
    });
  }
  return {{"apiVersion", api_version}, {"kind", kind}, {"metadata", metadata}};
}

json WithoutOwner(json object) {
  if (object.is_object()) {
    object["metadata"].erase("ownerReferences");
  }
  return object;
}

json RoleLabels(const api::PDDeployment& deployment, api::Role role) {
  return {{kDeploymentLabel, deployment.name}, {kRoleLabel, api::RoleName(role)}};
}

}  // namespace tandem::render
