#include "operator/plan/observed.h"

#include "operator/kube/fields.h"

namespace tandem::plan {
namespace {

using kube::At;
using kube::TextAt;
using nlohmann::json;

kube::WallTime TimeAt(const json& object, kube::FieldPath path) {
  return kube::ParseTime(TextAt(object, path)).value_or(kube::WallTime());
}

std::optional<kube::WallTime> ReadySince(const json& pod) {
  for (const json& condition : At(pod, {"status", "conditions"})) {
    if (TextAt(condition, {"type"}) == "Ready" && TextAt(condition, {"status"}) == "True") {
      return TimeAt(condition, {"lastTransitionTime"});
    }
  }
  return std::nullopt;
}

bool HasStarted(const json& pod) {
  for (const char* list : {"initContainerStatuses", "containerStatuses"}) {
    for (const json& container : At(pod, {"status", list})) {
      if (At(container, {"state", "waiting"}).is_null() || !At(container, {"lastState"}).empty()) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

Labels LabelsOf(const json& object) {
  Labels labels;
  const json& fields = At(object, {"metadata", "labels"});
  for (const auto& label : fields.items()) {
    labels[label.key()] = TextAt(fields, {label.key()});
  }
  return labels;
}

std::string_view ObservedPod::Label(std::string_view key) const {
  const auto found = labels.find(key);
  return found == labels.end() ? std::string_view() : found->second;
}

ObservedConfigMap ObserveConfigMap(const json& config_map) {
  return {kube::MetaOf(config_map), LabelsOf(config_map)};
}

ObservedService ObserveService(const json& service) {
  return {kube::MetaOf(service), LabelsOf(service), At(service, {"spec"})};
}

ObservedPod ObservePod(const json& pod) {
  const std::string phase = TextAt(pod, {"status", "phase"});
  ObservedPod observed{.meta = kube::MetaOf(pod),
                       .labels = LabelsOf(pod),
                       .created = TimeAt(pod, {"metadata", "creationTimestamp"}),
                       .scheduled = !TextAt(pod, {"spec", "nodeName"}).empty(),
                       .started = HasStarted(pod),
                       .finished = phase == "Failed" || phase == "Succeeded"};
  if (!observed.finished) {
    observed.ready_since = ReadySince(pod);
  }
  if (!observed.ready_since) {
    observed.problem = DiagnosePod(pod);
  }
  for (const json& volume : At(pod, {"spec", "volumes"})) {
    if (volume.contains("configMap")) {
      observed.config_maps.push_back(TextAt(volume, {"configMap", "name"}));
    }
  }
  return observed;
}

}  // namespace tandem::plan
