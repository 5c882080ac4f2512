#include "operator/api/pod_template.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "operator/api/names.h"
#include "operator/api/types.h"

namespace tandem::api {
namespace {

using nlohmann::json;

constexpr std::size_t kMaxListItems = 128;

void CheckMetadata(Fields metadata) {
  for (const auto& [key, value] : metadata.TextMap("labels", 63)) {
    if (key.starts_with(fmt::format("{}/", kGroup)) || key == "app.kubernetes.io/managed-by") {
      metadata.Fail("labels", Quote(key) + " is set by Tandem; remove it");
    } else if (!IsQualifiedName(key) || !IsLabelValue(value)) {
      metadata.Fail("labels", fmt::format("{}: {} is not a label; use letters and digits, with "
                                          "'-', '_' or '.' between them",
                                          Quote(key), Quote(value)));
    }
  }
  for (const auto& entry : metadata.TextMap("annotations", 32768)) {
    if (!IsQualifiedName(entry.first)) {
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
      for (const std::string_view fixed : {"command", "args"}) {
        if (container.Has(fixed)) {
          container.Fail(fixed, "is set by Tandem; remove it");
        }
      }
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
  pod.TextMap("nodeSelector", 63);
  pod.Choice("restartPolicy", {"Always"});
  pod.RefuseMisspelt({"containers", "initContainers", "volumes", "nodeSelector", "nodeName",
                      "affinity", "tolerations", "topologySpreadConstraints", "securityContext",
                      "imagePullSecrets", "serviceAccountName", "priorityClassName",
                      "runtimeClassName", "schedulerName", "hostNetwork", "hostAliases",
                      "dnsPolicy", "dnsConfig", "terminationGracePeriodSeconds"});
}

// kubectl drops nulls on some paths to the API server and not on others.
json WithoutNulls(const json& value) {
  if (!value.is_structured()) {
    return value;
  }
  json kept(value.type());
  for (const auto& item : value.items()) {
    if (value.is_array()) {
      kept.push_back(WithoutNulls(item.value()));
    } else if (!item.value().is_null()) {
      kept[item.key()] = WithoutNulls(item.value());
    }
  }
  return kept;
}

}  // namespace

json ReadPodTemplate(Fields fields, const OwnContainers& own) {
  CheckMetadata(fields.Object("metadata"));
  CheckPodSpec(fields.Object("spec"), own);
  fields.RefuseUnknown();
  return WithoutNulls(fields.Json());
}

}  // namespace tandem::api
