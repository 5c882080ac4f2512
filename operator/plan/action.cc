#include "operator/plan/action.h"

#include <utility>

namespace tandem::plan {

void Plan::Create(const kube::Resource& resource, nlohmann::json object) {
  kube::ObjectMeta target{.key = kube::MetaOf(object).key};
  actions.push_back({Verb::kCreate, resource, std::move(target), std::move(object)});
}

void Plan::Mend(const kube::Resource& resource, const kube::ObjectMeta& target,
                nlohmann::json patch) {
  if (!patch.is_null() && !target.deleting) {
    actions.push_back({Verb::kPatch, resource, target, std::move(patch)});
  }
}

void Plan::Delete(const kube::Resource& resource, const kube::ObjectMeta& target) {
  if (!target.deleting) {
    actions.push_back({Verb::kDelete, resource, target});
  }
}

}  // namespace tandem::plan
