#include "operator/api/pod_template.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "common/text.h"
#include "operator/api/names.h"
#include "operator/api/overlay.h"
#include "operator/api/types.h"
#include "operator/api/volumes.h"

namespace tandem::api {
namespace {

using nlohmann::json;

constexpr std::size_t kMaxListItems = 128;
// Each of a template's is paired with each of the scene's.
constexpr std::size_t kMaxNodeTerms = 32;

bool IsTandemsKey(std::string_view key) {
  return key.starts_with(fmt::format("{}/", kGroup));
}

void CheckMetadata(Fields metadata) {
  for (const auto& [key, value] : metadata.TextMap("labels", 63)) {
    if (IsTandemsKey(key) || key == "app.kubernetes.io/managed-by") {
      metadata.Fail("labels", Quote(key) + " is set by Tandem; remove it");
    } else if (!IsQualifiedName(key) || !IsLabelValue(value)) {
      metadata.Fail("labels", fmt::format("{}: {} is not a label; use letters and digits, with "
                                          "'-', '_' or '.' between them",
                                          Quote(key), Quote(value)));
    }
  }
  for (const auto& entry : metadata.TextMap("annotations", 32768)) {
    if (IsTandemsKey(entry.first)) {
      metadata.Fail("annotations", Quote(entry.first) + " is set by Tandem; remove it");
    } else if (!IsQualifiedName(entry.first)) {
      metadata.Fail("annotations",
                    Quote(entry.first) + " is not a key; write NAME or example.com/NAME");
    }
  }
  metadata.RefuseUnknown();
}

void CheckNamedList(Fields& parent, std::string_view key) {
  for (Fields& item : parent.Objects(key, kMaxListItems)) {
    item.Require("name", "each entry needs one");
    item.Text("name", 253);
  }
}

void RefuseEntry(Fields& parent, std::string_view list, const std::string& field,
                 std::string_view value) {
  for (const json& entry : ValueAt(parent.Json(), json::json_pointer() / std::string(list))) {
    if (ValueAt(entry, json::json_pointer() / field) == value) {
      parent.Fail(list, fmt::format("{} is set by Tandem; use another {}", Quote(value), field));
    }
  }
}

// Anything else would take the place of the scene's list, or of Tandem's.
std::vector<Fields> ListOfMappings(Fields& parent, std::string_view key,
                                   std::size_t max_items = kMaxListItems) {
  if (parent.Has(key) && !parent.Json().at(key).is_array()) {
    parent.Ignore(key);
    parent.Fail(key, fmt::format("must be a list, not {}; start each entry with \"- \"",
                                 Show(parent.Json().at(key))));
    return {};
  }
  return parent.Objects(key, max_items);
}

void CheckAffinity(Fields affinity) {
  constexpr std::string_view kRequired = "requiredDuringSchedulingIgnoredDuringExecution";
  for (const std::string_view kind : {"nodeAffinity", "podAffinity", "podAntiAffinity"}) {
    Fields rules = affinity.Object(kind);
    ListOfMappings(rules, "preferredDuringSchedulingIgnoredDuringExecution");
    if (kind == "nodeAffinity") {
      Fields selector = rules.Object(kRequired);
      ListOfMappings(selector, "nodeSelectorTerms", kMaxNodeTerms);
      selector.RefuseUnknown();
    } else {
      ListOfMappings(rules, kRequired);
    }
    rules.RefuseUnknown();
  }
  affinity.RefuseUnknown();
}

void CheckScheduling(Fields& pod) {
  pod.TextMap("nodeSelector", 63);
  pod.Text("schedulerName", 253);
  pod.Text("priorityClassName", 253);
  CheckAffinity(pod.Object("affinity"));
  ListOfMappings(pod, "topologySpreadConstraints");
  for (Fields& toleration : ListOfMappings(pod, "tolerations")) {
    toleration.RefuseMisspelt({"key", "operator", "value", "effect", "tolerationSeconds"});
  }
}

void CheckOwnContainer(Fields& container) {
  for (const std::string_view fixed : {"command", "args"}) {
    if (container.Has(fixed)) {
      container.Fail(fixed, "is set by Tandem; remove it");
    }
  }
  for (const char* variable : {kPodNameVariable, kPodIpVariable, kHostIpVariable}) {
    RefuseEntry(container, "env", "name", variable);
  }
}

void CheckContainerFields(Fields& container) {
  CheckNamedList(container, "env");
  CheckNamedList(container, "volumeMounts");
  Fields resources = container.Object("resources");
  resources.Object("requests");
  resources.Object("limits");
  resources.Ignore("claims");
  resources.RefuseUnknown();
  container.RefuseMisspelt({"name", "image", "imagePullPolicy", "command", "args", "env", "envFrom",
                            "ports", "resources", "volumeMounts", "securityContext", "lifecycle",
                            "startupProbe", "livenessProbe", "readinessProbe", "workingDir"});
}

// `taken` holds Tandem's names in the pod's other list of containers.
void CheckContainers(Fields& pod, std::string_view key, const std::vector<std::string_view>& own,
                     const std::vector<std::string_view>& taken) {
  std::set<std::string> seen;
  for (Fields& container : pod.Objects(key, kMaxListItems)) {
    container.Require("name", "containers are merged by name");
    CheckContainerFields(container);
    const auto name = container.Text("name", 63);
    if (!name) {
      continue;
    }
    if (!seen.insert(*name).second) {
      container.Fail("name", Quote(*name) + " appears twice; join the two entries");
    }
    if (std::ranges::find(own, *name) != own.end()) {
      CheckOwnContainer(container);
    } else if (std::ranges::find(taken, *name) != taken.end()) {
      container.Fail("name", fmt::format("{} is one of Tandem's, but not of its {}; move the entry "
                                         "to the pod's other list of containers",
                                         Quote(*name), key));
    } else if (!container.Has("image")) {
      const std::string otherwise = own.empty() ? "" : ", or to change one, " + Suggest(*name, own);
      container.Fail("name", fmt::format("{} is not among Tandem's {} in this pod; to add it, give "
                                         "it an image{}",
                                         Quote(*name), key, otherwise));
    }
  }
}

void CheckPodSpec(Fields pod, const OwnContainers& own) {
  CheckContainers(pod, "containers", {own.main}, own.init);
  CheckContainers(pod, "initContainers", own.init, {own.main});
  CheckNamedList(pod, "volumes");
  for (const char* volume : {kConfigVolume, kPodInfoVolume}) {
    RefuseEntry(pod, "volumes", "name", volume);
  }
  CheckNamedList(pod, "imagePullSecrets");
  CheckScheduling(pod);
  pod.Choice("restartPolicy", {"Always"});
  pod.RefuseMisspelt({"containers", "initContainers", "volumes", "nodeSelector", "nodeName",
                      "affinity", "tolerations", "topologySpreadConstraints", "securityContext",
                      "imagePullSecrets", "serviceAccountName", "priorityClassName",
                      "runtimeClassName", "schedulerName", "hostNetwork", "hostAliases",
                      "dnsPolicy", "dnsConfig", "terminationGracePeriodSeconds"});
}

}  // namespace

OwnContainers EngineContainers() {
  return {kEngineContainer, {kInstallAgentContainer, kPrepareModelContainer}};
}

json ReadPodTemplate(Fields fields, const OwnContainers& own) {
  CheckMetadata(fields.Object("metadata"));
  CheckPodSpec(fields.Object("spec"), own);
  fields.RefuseUnknown();
  return WithoutNulls(fields.Json());
}

void CheckDeviceRequest(const json& pod_template, const std::string& path,
                        const std::string& resource, int ranks_per_pod, FieldErrors& errors) {
  const json& containers = ValueAt(pod_template, "/spec/containers"_json_pointer);
  for (std::size_t i = 0; containers.is_array() && i < containers.size(); ++i) {
    if (ValueAt(containers[i], "/name"_json_pointer) != kEngineContainer) {
      continue;
    }
    const json& resources = ValueAt(containers[i], "/resources"_json_pointer);
    for (const char* kind : {"limits", "requests"}) {
      const json& amount = ValueAt(resources, json::json_pointer() / kind / resource);
      const std::string count = amount.is_string() ? amount.get<std::string>() : amount.dump();
      const bool claimed_instead = count == "0" && resources.contains("claims");
      if (!amount.is_null() && count != std::to_string(ranks_per_pod) && !claimed_instead) {
        errors.push_back(
            {fmt::format("{}.spec.containers[{}].resources.{}[{}]", path, i, kind, Quote(resource)),
             fmt::format("is {0}, but a pod has {1} ranks x 1 device = {1}; remove it and set "
                         "ranksPerPod, or make it 0 and list resources.claims",
                         Abbreviate(count, 20), ranks_per_pod)});
      }
    }
  }
}

}  // namespace tandem::api
