#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "operator/api/types.h"
#include "operator/kube/object.h"
#include "operator/kube/timestamp.h"

namespace tandem::plan {

inline constexpr kube::Resource kScalers = {api::kApiVersion, api::kScalerKind, api::kScalerPlural};

// A plan is pure, and has no keys: whoever creates or renews a Secret adds its data to the body.
enum class Verb { kCreate, kPatch, kRenew, kSetStatus, kDelete };

struct Action {
  Verb verb = Verb::kCreate;
  kube::Resource resource;
  // The object as it was observed. To create one, only its key.
  kube::ObjectMeta target;
  // The new object, the merge patch, or the status.
  nlohmann::json body;
  // To create a pod or a PodGroup: the ConfigMaps that must exist first.
  std::vector<std::string> needs;
};

struct Plan {
  void Create(const kube::Resource& resource, nlohmann::json object);
  // These two add nothing for an object that is being deleted, nor the first for a null patch.
  void Mend(const kube::Resource& resource, const kube::ObjectMeta& target, nlohmann::json patch);
  void Delete(const kube::Resource& resource, const kube::ObjectMeta& target);
  // Sets an annotation, or with "" removes it. A pod that the plan already changes is left to the
  // pass that this causes.
  void Annotate(const kube::ObjectMeta& pod, const char* name, const std::string& value);

  // In order: a pod comes after its ConfigMap.
  std::vector<Action> actions;
  // When the passing of time alone may change the plan.
  std::optional<kube::WallTime> review_at;
};

// The observed object that has the name of a rendered one. Null if there is none.
template <typename Item>
const Item* FindCounterpart(const std::vector<Item>& items, const nlohmann::json& rendered) {
  const kube::ObjectKey key = kube::MetaOf(rendered).key;
  const auto found =
      std::ranges::find_if(items, [&](const Item& item) { return item.meta.key == key; });
  return found == items.end() ? nullptr : &*found;
}

}  // namespace tandem::plan
