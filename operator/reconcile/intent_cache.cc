#include "operator/reconcile/intent_cache.h"

#include <algorithm>

#include "operator/api/parse.h"
#include "operator/kube/fields.h"
#include "operator/plan/certificates.h"
#include "operator/plan/scaling.h"

namespace tandem::reconcile {

Result<std::shared_ptr<const plan::Intent>> IntentCache::Resolve(const Deployment& deployment,
                                                                 const plan::Observed& observed) {
  Basis basis = BasisOf(deployment, observed);
  std::shared_ptr<plan::Intent> intent;
  if (const auto kept = Take(deployment.meta.key); kept && kept->basis == basis) {
    intent = kept->intent;
    plan::TakeCountsFromScalers(kube::At(deployment.object, {"status"}), observed,
                                intent->rendering);
  } else {
    const api::Parsed parsed = api::ParsePDDeployment(deployment.object, renderer_.scenes);
    if (!parsed.deployment) {
      return Error{Code::kInvalidArgument, api::Describe(parsed.errors)};
    }
    intent = std::make_shared<plan::Intent>(
        plan::ResolveIntent(deployment.object, *parsed.deployment, observed, renderer_));
  }
  Put({deployment.meta.key, std::move(basis), intent});
  return std::shared_ptr<const plan::Intent>(std::move(intent));
}

IntentCache::Basis IntentCache::BasisOf(const Deployment& deployment,
                                        const plan::Observed& observed) {
  Basis basis = {.uid = deployment.meta.uid,
                 .generation = kube::NumberAt(deployment.object, {"metadata", "generation"}),
                 .spec = kube::ToText(kube::At(deployment.object, {"spec"})),
                 .stale_templates = plan::StaleTemplates(observed)};
  for (const plan::ObservedConfigMap& config_map : observed.config_maps) {
    if (config_map.stored_rendering) {
      basis.stored_versions.push_back(config_map.meta.uid + config_map.meta.resource_version);
    }
  }
  return basis;
}

std::optional<IntentCache::Entry> IntentCache::Take(const kube::ObjectKey& key) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) {
    return std::nullopt;
  }
  Entry entry = std::move(*found);
  entries_.erase(found);
  return entry;
}

void IntentCache::Put(Entry entry) {
  const std::lock_guard lock(mutex_);
  entries_.push_front(std::move(entry));
  if (entries_.size() > kCapacity) {
    entries_.pop_back();
  }
}

}  // namespace tandem::reconcile
