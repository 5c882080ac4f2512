#include "operator/render/pod_info.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "operator/api/overlay.h"
#include "operator/api/pod_template.h"
#include "operator/render/pod_parts.h"

namespace tandem::render {
namespace {

using nlohmann::json;

// The first two are the device plugin's, which writes one or the other by the kind of chip.
constexpr std::array<std::string_view, 3> kAnnotations = {
    "ascend.kubectl.kubernetes.io/ascend-910-configuration",
    "ascend.kubectl.kubernetes.io/ascend-npu-configuration",
    api::kChipFaultsAnnotation,
};

std::string FieldPathOf(std::string_view annotation) {
  return fmt::format("metadata.annotations['{}']", annotation);
}

void PassField(json& container, std::string_view flag, const char* variable, const char* field) {
  const json source = {{"fieldRef", {{"fieldPath", field}}}};
  container["env"].push_back({{"name", variable}, {"valueFrom", source}});
  container["command"].push_back(fmt::format("{}=$({})", flag, variable));
}

}  // namespace

void AddPodInfo(json& pod_spec, json& container) {
  PassField(container, "--pod-ip", api::kPodIpVariable, "status.podIP");
  PassField(container, "--host-ip", api::kHostIpVariable, "status.hostIP");
  json files;
  for (const std::string_view annotation : kAnnotations) {
    files.push_back({{"path", annotation.substr(annotation.find('/') + 1)},
                     {"fieldRef", {{"fieldPath", FieldPathOf(annotation)}}}});
  }
  AddVolume(pod_spec, api::kPodInfoVolume, "downwardAPI", {{"items", files}});
  Mount(container, api::kPodInfoVolume, api::kPodInfoFolder, Access::kRead);
  container["command"].push_back(fmt::format("--pod-info={}", api::kPodInfoFolder));
}

bool ReadsChipFaults(const json& pod) {
  static const auto kFiles = "/downwardAPI/items"_json_pointer;
  const auto is_of_faults = [](const json& file) {
    return api::ValueAt(file, "/fieldRef/fieldPath"_json_pointer) ==
           FieldPathOf(api::kChipFaultsAnnotation);
  };
  const json& volumes = api::ValueAt(pod, "/spec/volumes"_json_pointer);
  return std::any_of(volumes.begin(), volumes.end(), [&](const json& volume) {
    const json& files = api::ValueAt(volume, kFiles);
    return std::any_of(files.begin(), files.end(), is_of_faults);
  });
}

}  // namespace tandem::render
