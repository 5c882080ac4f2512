#include "operator/plan/observed.h"

#include <algorithm>
#include <charconv>

#include "operator/api/layout_request.h"
#include "operator/api/pod_template.h"
#include "operator/api/types.h"
#include "operator/kube/fields.h"
#include "operator/plan/conditions.h"
#include "operator/render/adapters.h"
#include "operator/render/labels.h"
#include "operator/render/pod_info.h"
#include "operator/render/render.h"
#include "operator/render/stored.h"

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
  observed.readiness_changed = since;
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

std::string_view DeploymentOf(const kube::ObjectMeta& meta, const Labels& labels) {
  const auto label = labels.find(render::kDeploymentLabel);
  return meta.controller.name.empty() && label != labels.end() ? label->second
                                                               : meta.controller.name;
}

std::optional<render::ParsedName> PlaceOf(const kube::ObjectMeta& meta, const Labels& labels) {
  const auto life = labels.find(render::kLifeLabel);
  return render::ParseName(DeploymentOf(meta, labels), meta.key.name,
                           life == labels.end() ? 0 : NumberIn(life->second, 0, render::kMaxLives));
}

void ObserveContainers(const json& pod, ObservedPod& observed) {
  for (const json& step : At(pod, {"status", "initContainerStatuses"})) {
    observed.started = observed.started || HasRun(step);
    if (!At(step, {"state", "running"}).is_null()) {
      observed.init_step = TextAt(step, {"name"});
    }
  }
  const std::string_view own_container =
      observed.IsRouter() ? api::kRouterContainer : api::kEngineContainer;
  for (const json& container : At(pod, {"status", "containerStatuses"})) {
    observed.started = observed.started || HasRun(container);
    if (TextAt(container, {"name"}) == own_container) {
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

bool ObservedPod::IsRouter() const {
  return Label(render::kRoleLabel) == api::RoleName(api::Role::kRouter);
}

std::string ObservedPod::InstanceName() const {
  if (!place || place->life.number == 0) {
    return LifeName();
  }
  return render::InstanceName(DeploymentOf(meta, labels), place->life);
}

// The members of a life have the same name up to the last dash.
std::string ObservedPod::LifeName() const {
  const std::string& name = meta.key.name;
  return Members() > 1 ? name.substr(0, name.rfind('-')) : name;
}

std::string ObservedPod::NameOfMember(int member) const {
  return Members() > 1 ? LifeName() + "-" + std::to_string(member) : meta.key.name;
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
  ObservedConfigMap observed = {kube::MetaOf(config_map), LabelsOf(config_map),
                                render::RanksPerPodOf(config_map),
                                TimeAt(config_map, {"metadata", "creationTimestamp"})};
  if (std::string text = TextAt(config_map, {"data", render::kStoredRenderingKey}); !text.empty()) {
    observed.stored_rendering = std::make_shared<const std::string>(std::move(text));
  }
  return observed;
}

ObservedService ObserveService(const json& service) {
  return {kube::MetaOf(service), LabelsOf(service), At(service, {"spec"})};
}

ObservedSpec ObserveSpec(const json& object) {
  return {kube::MetaOf(object), LabelsOf(object), kube::ToText(At(object, {"spec"}))};
}

ObservedScaler ObserveScaler(const json& scaler) {
  return {.meta = kube::MetaOf(scaler),
          .replicas = kube::NumberAt(scaler, {"spec", "replicas"}),
          .reported_replicas = kube::NumberAt(scaler, {"status", "replicas"}),
          .selector = TextAt(scaler, {"status", "selector"})};
}

ObservedPodGroup ObservePodGroup(const json& pod_group) {
  const kube::ObjectMeta meta = kube::MetaOf(pod_group);
  const std::string phase = TextAt(pod_group, {"status", "phase"});
  return {.meta = meta,
          .place = PlaceOf(meta, LabelsOf(pod_group)),
          .has_run = !phase.empty() && phase != "Pending" && phase != "Inqueue"};
}

ObservedPod ObservePod(const json& pod) {
  const std::string phase = TextAt(pod, {"status", "phase"});
  ObservedPod observed{.meta = kube::MetaOf(pod),
                       .labels = LabelsOf(pod),
                       .created = TimeAt(pod, {"metadata", "creationTimestamp"}),
                       .scheduled = !TextAt(pod, {"spec", "nodeName"}).empty(),
                       .node = TextAt(pod, {"spec", "nodeName"}),
                       .finished = phase == "Failed" || phase == "Succeeded"};
  observed.place = PlaceOf(observed.meta, observed.labels);
  observed.deletion_deadline = kube::ParseTime(TextAt(pod, {"metadata", "deletionTimestamp"}));
  observed.disrupted =
      TextAt(FindCondition(At(pod, {"status"}), "DisruptionTarget"), {"status"}) == "True";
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
  if (render::TakesAdapters(pod)) {
    observed.adapters = TextAt(pod, {"metadata", "annotations", api::kAdaptersAnnotation});
  }
  if (render::ReadsAnnotation(pod, api::kChipFaultsAnnotation)) {
    observed.chip_faults = TextAt(pod, {"metadata", "annotations", api::kChipFaultsAnnotation});
  }
  return observed;
}

}  // namespace tandem::plan
