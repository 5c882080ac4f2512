#include "operator/render/pod_info.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "operator/api/overlay.h"
#include "operator/api/pod_template.h"
#include "operator/api/volumes.h"
#include "operator/render/pod_parts.h"

namespace tandem::render {
namespace {

using nlohmann::json;

// The first two are the device plugin's, which writes one or the other by the kind of chip.
constexpr std::array<std::string_view, 3> kDeviceAnnotations = {
    "ascend.kubectl.kubernetes.io/ascend-910-configuration",
    "ascend.kubectl.kubernetes.io/ascend-npu-configuration",
    api::kChipFaultsAnnotation,
};

constexpr std::array<std::string_view, 2> kOrderAnnotations = {api::kAdaptersAnnotation,
                                                               api::kCommandAnnotation};

std::string FieldPathOf(std::string_view annotation) {
  return fmt::format("metadata.annotations['{}']", annotation);
}

void PassField(json& container, std::string_view flag, const char* variable, const char* field) {
  const json source = {{"fieldRef", {{"fieldPath", field}}}};
  container["env"].push_back({{"name", variable}, {"valueFrom", source}});
  container["command"].push_back(fmt::format("{}=$({})", flag, variable));
}

void AddFiles(std::span<const std::string_view> annotations, json& pod_spec, json& container) {
  json files;
  for (const std::string_view annotation : annotations) {
    files.push_back(
        {{"path", FileOf(annotation)}, {"fieldRef", {{"fieldPath", FieldPathOf(annotation)}}}});
  }
  AddVolume(pod_spec, api::kPodInfoVolume, "downwardAPI", {{"items", files}});
  Mount(container, api::kPodInfoVolume, api::kPodInfoFolder, Access::kRead);
  container["command"].push_back(fmt::format("--pod-info={}", api::kPodInfoFolder));
}

}  // namespace

void AddPodInfo(json& pod_spec, json& container) {
  PassField(container, "--pod-ip", api::kPodIpVariable, "status.podIP");
  PassField(container, "--host-ip", api::kHostIpVariable, "status.hostIP");
  AddFiles(kDeviceAnnotations, pod_spec, container);
}

void AddOrderFiles(json& pod_spec, json& container) {
  AddFiles(kOrderAnnotations, pod_spec, container);
}

std::string_view FileOf(std::string_view annotation) {
  return annotation.substr(annotation.find('/') + 1);
}

bool ReadsAnnotation(const json& pod, std::string_view annotation) {
  static const auto kVolumes = "/spec/volumes"_json_pointer;
  static const auto kFiles = "/downwardAPI/items"_json_pointer;
  static const auto kField = "/fieldRef/fieldPath"_json_pointer;
  const json wanted = FieldPathOf(annotation);
  const auto is_wanted = [&](const json& file) { return api::ValueAt(file, kField) == wanted; };
  const json& volumes = api::ValueAt(pod, kVolumes);
  return std::any_of(volumes.begin(), volumes.end(), [&](const json& volume) {
    const json& files = api::ValueAt(volume, kFiles);
    return std::any_of(files.begin(), files.end(), is_wanted);
  });
}

}  // namespace tandem::render
