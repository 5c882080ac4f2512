#include "operator/kube/object.h"

#include <nlohmann/json.hpp>

#include "operator/kube/fields.h"

namespace tandem::kube {

ObjectMeta MetaOf(const nlohmann::json& object) {
  const nlohmann::json& metadata = At(object, {"metadata"});
  ObjectMeta meta{.key = {TextAt(metadata, {"namespace"}), TextAt(metadata, {"name"})},
                  .uid = TextAt(metadata, {"uid"}),
                  .resource_version = TextAt(metadata, {"resourceVersion"}),
                  .deleting = !At(metadata, {"deletionTimestamp"}).is_null()};
  for (const nlohmann::json& owner : At(metadata, {"ownerReferences"})) {
    if (At(owner, {"controller"}) == true) {
      meta.controller = {TextAt(owner, {"name"}), TextAt(owner, {"uid"})};
    }
  }
  return meta;
}

bool IsNewer(std::string_view version, std::string_view than) {
  return version.size() == than.size() ? version > than : version.size() > than.size();
}

}  // namespace tandem::kube
