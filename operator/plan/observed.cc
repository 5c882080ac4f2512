#include "operator/plan/observed.h"

#include <algorithm>
#include <charconv>

#include "operator/api/layout_request.h"
#include "operator/api/types.h"
#include "operator/kube/fields.h"
#include "operator/plan/conditions.h"
#include "operator/render/labels.h"
#include "operator/render/render.h"

namespace tandem::plan {
namespace {

using kube::At;
using kube::TextAt;
using nlohmann::json;

kube::WallTime TimeAt(const json& object, kube::FieldPath path) {
  return kube::ParseTime(TextAt(object, path)).value_or(kube::WallTime());
}

void ObserveReadiness(const json& status, ObservedPod& observed) {
  const json& ready = FindCondition(status, "Ready");
  const kube::WallTime since = TimeAt(ready, {"lastTransitionTime"});
  // A kubelet changes both conditions together, but for readiness gates. The node controller
  // changes only this one.
  if (TextAt(ready, {"status"}) == "True") {
    observed.ready_since = since;
  } else if (TextAt(FindCondition(status, "ContainersReady"), {"status"}) == "True" &&
             TextAt(ready, {"reason"}) != "ReadinessGatesNotReady") {
    observed.node_lost_since = since;
  }
}

bool HasRun(const json& container) {
  return At(container, {"state", "waiting"}).is_null() || !At(container, {"lastState"}).empty();
}

void ObserveAgent(const json& container, ObservedPod& observed) {
  observed.agent_started = HasRun(container);
  observed.agent_running = !At(container, {"state", "running"}).is_null();
  observed.agent_restarts = static_cast<int>(kube::NumberAt(container, {"restartCount"}));
  if (const json& exit = LatestExit(container); !exit.is_null()) {
    observed.agent_exit = {.code = static_cast<int>(kube::NumberAt(exit, {"exitCode"})),
                           .out_of_memory = TextAt(exit, {"reason"}) == "OOMKilled",
                           .unwitnessed = TextAt(exit, {"reason"}) == "Unknown",
                           .started = TimeAt(exit, {"startedAt"}),
                           .time = TimeAt(exit, {"finishedAt"})};
    observed.agent_start = observed.agent_exit->started;
  }
  if (observed.agent_running) {
    observed.agent_start = TimeAt(container, {"state", "running", "startedAt"});
  }
}

int NumberIn(std::string_view label, int least, int most) {
  int number = least;
  std::from_chars(label.data(), label.data() + label.size(), number);
  return std::clamp(number, least, most);
}

void ObserveContainers(const json& pod, ObservedPod& observed) {
  for (const json& step : At(pod, {"status", "initContainerStatuses"})) {
    observed.started = observed.started || HasRun(step);
    if (!At(step, {"state", "running"}).is_null()) {
      observed.init_step = TextAt(step, {"name"});
    }
  }
  for (const json& container : At(pod, {"status", "containerStatuses"})) {
    observed.started = observed.started || HasRun(container);
    if (TextAt(container, {"name"}) == api::kEngineContainer) {
      ObserveAgent(container, observed);
    }
  }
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

int ObservedPod::Members() const {
  return NumberIn(Label(render::kMembersLabel), api::kPodsPerReplicaRange.min,
                  api::kPodsPerReplicaRange.max);
}

int ObservedPod::Member() const {
  return NumberIn(Label(render::kMemberLabel), 0, Members() - 1);
}

// The members of an instance have the same name up to the last dash.
std::string ObservedPod::InstanceName() const {
  const std::string& name = meta.key.name;
  return Members() > 1 ? name.substr(0, name.rfind('-')) : name;
}

std::string ObservedPod::NameOfMember(int member) const {
  return Members() > 1 ? InstanceName() + "-" + std::to_string(member) : meta.key.name;
}

int Observed::RanksOf(const ObservedPod& pod) const {
  for (const ObservedConfigMap& config_map : config_maps) {
    if (std::ranges::count(pod.config_maps, config_map.meta.key.name) > 0) {
      return config_map.ranks_per_pod;
    }
  }
  return 1;
}

ObservedConfigMap ObserveConfigMap(const json& config_map) {
  return {kube::MetaOf(config_map), LabelsOf(config_map), render::RanksPerPodOf(config_map)};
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
                       .node = TextAt(pod, {"spec", "nodeName"}),
                       .finished = phase == "Failed" || phase == "Succeeded"};
  ObserveContainers(pod, observed);
  if (!observed.finished) {
    ObserveReadiness(At(pod, {"status"}), observed);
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
