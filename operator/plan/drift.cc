#include "operator/plan/drift.h"

#include <algorithm>

#include "operator/kube/fields.h"

namespace tandem::plan {
namespace {

using kube::At;
using nlohmann::json;

// Whether `actual` has all of `wanted`. Its objects may have more fields, but not its lists.
bool Covers(const json& actual, const json& wanted) {
  if (wanted.is_object()) {
    for (const auto& field : wanted.items()) {
      if (!Covers(At(actual, {field.key()}), field.value())) {
        return false;
      }
    }
    return true;
  }
  if (wanted.is_array()) {
    return actual.is_array() &&
           std::equal(actual.begin(), actual.end(), wanted.begin(), wanted.end(), Covers);
  }
  return actual == wanted;
}

// Spells out the fields that we care about even where a spec leaves them out.
json WithDefaults(const json& spec) {
  json full = {{"type", "ClusterIP"}, {"publishNotReadyAddresses", false}};
  if (spec.is_object()) {
    full.update(spec);
  }
  return full;
}

// The merge patch that turns `actual` into exactly `wanted`.
json Replacing(const json& actual, json wanted) {
  if (actual.is_object() && wanted.is_object()) {
    for (const auto& field : actual.items()) {
      wanted[field.key()] = Replacing(field.value(), At(wanted, {field.key()}));
    }
  }
  return wanted;
}

}  // namespace

json LabelPatch(const json& rendered, const Labels& labels) {
  json patch;
  for (const auto& label : At(rendered, {"metadata", "labels"}).items()) {
    const auto found = labels.find(label.key());
    if (found == labels.end() || label.value() != found->second) {
      patch["metadata"]["labels"][label.key()] = label.value();
    }
  }
  return patch;
}

json ServicePatch(const json& rendered, const ObservedService& service) {
  json patch = LabelPatch(rendered, service.labels);
  json spec = WithDefaults(At(rendered, {"spec"}));
  // One more key in a selector would hide every pod, so here additions count as drift.
  json& selector = spec["selector"];
  for (const auto& key : At(service.spec, {"selector"}).items()) {
    selector.emplace(key.key(), nullptr);
  }
  if (!Covers(WithDefaults(service.spec), spec)) {
    patch["spec"] = spec;
  }
  return patch;
}

json BudgetPatch(const json& rendered, const ObservedSpec& budget) {
  json patch = LabelPatch(rendered, budget.labels);
  const json actual = json::parse(budget.spec, nullptr, /*allow_exceptions=*/false);
  json spec = At(rendered, {"spec"});
  // A server that lacks the policy drops it, and would be asked again for ever.
  json required = spec;
  if (At(actual, {"unhealthyPodEvictionPolicy"}).is_null()) {
    required.erase("unhealthyPodEvictionPolicy");
  }
  if (!Covers(actual, required)) {
    // The server refuses it beside minAvailable.
    spec["maxUnavailable"] = nullptr;
    patch["spec"] = std::move(spec);
  }
  return patch;
}

json NetworkPolicyPatch(const json& rendered, const ObservedSpec& policy) {
  json patch = LabelPatch(rendered, policy.labels);
  const json actual = json::parse(policy.spec, nullptr, /*allow_exceptions=*/false);
  if (const json& wanted = At(rendered, {"spec"}); actual != wanted) {
    patch["spec"] = Replacing(actual, wanted);
  }
  return patch;
}

}  // namespace tandem::plan
