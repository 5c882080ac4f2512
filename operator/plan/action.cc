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

void Plan::Annotate(const kube::ObjectMeta& pod, const char* name, const std::string& value) {
  const auto changes_it = [&](const Action& action) {
    return action.resource == kube::kPods && action.target.key == pod.key;
  };
  if (std::ranges::none_of(actions, changes_it)) {
    nlohmann::json patch;
    patch["metadata"]["annotations"][name] =
        value.empty() ? nlohmann::json() : nlohmann::json(value);
    Mend(kube::kPods, pod, std::move(patch));
  }
}

void Plan::Delete(const kube::Resource& resource, const kube::ObjectMeta& target) {
  if (!target.deleting) {
    actions.push_back({Verb::kDelete, resource, target});
  }
}

}  // namespace tandem::plan
