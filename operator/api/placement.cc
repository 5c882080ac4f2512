#include "operator/api/placement.h"

#include <fmt/core.h>

#include <charconv>
#include <optional>

#include "operator/api/names.h"
#include "operator/api/overlay.h"
#include "operator/api/template_merge.h"

namespace tandem::api {
namespace {

using nlohmann::json;

std::optional<int> WholeNumber(const std::string& text) {
  int number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number >= 0 && text == std::to_string(number) ? std::optional(number) : std::nullopt;
}

// A role's template over the scene's.
class RoleTemplate {
 public:
  RoleTemplate(const Spec& spec, Role role)
      : merged_(spec.scene_pod_template), path_(fmt::format("spec.{}.template", RoleName(role))) {
    MergeTemplates(merged_, PodsOf(spec, role).pod_template);
  }

  [[nodiscard]] const json& At(const json::json_pointer& place) const {
    return ValueAt(merged_, place);
  }

  [[nodiscard]] std::optional<std::string> Annotation(const std::string& key) const {
    const json& value = At("/metadata/annotations"_json_pointer / key);
    return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
  }

  [[nodiscard]] std::string SpecPath(std::string_view field) const {
    return fmt::format("{}.spec.{}", path_, field);
  }

  [[nodiscard]] std::string AnnotationPath(std::string_view key) const {
    return fmt::format("{}.metadata.annotations[{}]", path_, Quote(key));
  }

 private:
  json merged_;
  std::string path_;
};

void CheckScheduler(const RoleTemplate& pod, FieldErrors& errors, FieldErrors& notes) {
  const json& scheduler = pod.At("/spec/schedulerName"_json_pointer);
  // NOLINTNEXTLINE(readability-container-size-empty): no JSON string is empty().
  if (scheduler == "default-scheduler" || scheduler == "") {
    errors.push_back({pod.SpecPath("schedulerName"),
                      "Kubernetes' own scheduler ignores Volcano's PodGroups; remove it, or set "
                      "placement.gang to None"});
  } else if (scheduler.is_string() && scheduler != kVolcanoScheduler) {
    notes.push_back({pod.SpecPath("schedulerName"),
                     fmt::format("pods are placed as a gang only if {} is a Volcano scheduler",
                                 Quote(scheduler.get<std::string>()))});
  }
  // NOLINTNEXTLINE(readability-container-size-empty): no JSON string is empty().
  if (const json& node = pod.At("/spec/nodeName"_json_pointer); !node.is_null() && node != "") {
    errors.push_back({pod.SpecPath("nodeName"),
                      "bypasses the scheduler; use a nodeSelector, or set placement.gang to None"});
  }
}

void CheckGroupAnnotations(const RoleTemplate& pod, FieldErrors& errors) {
  if (pod.Annotation(kGroupAnnotation)) {
    errors.push_back({pod.AnnotationPath(kGroupAnnotation),
                      "is set by Tandem, which makes a PodGroup for each instance; remove it, or "
                      "set placement.gang to None"});
  }
  if (const auto queue = pod.Annotation(kQueueAnnotation); queue && !IsDnsSubdomain(*queue)) {
    errors.push_back(
        {pod.AnnotationPath(kQueueAnnotation),
         Quote(*queue) + " is not a queue's name; use lower-case letters, digits, '-' and '.'"});
  }
  if (const auto mode = pod.Annotation(kNetworkModeAnnotation);
      mode && mode != "hard" && mode != "soft") {
    errors.push_back({pod.AnnotationPath(kNetworkModeAnnotation),
                      Quote(*mode) + " is not supported; use hard or soft"});
  }
  if (const auto tier = pod.Annotation(kNetworkTierAnnotation); tier && !WholeNumber(*tier)) {
    errors.push_back({pod.AnnotationPath(kNetworkTierAnnotation),
                      Quote(*tier) + " is not a tier; write a whole number in quotes"});
  }
}

// The scene's annotation asks the scheduler for blocks of that many devices, each of whole nodes.
void CheckBlocks(const Spec& spec, Role role, const RoleTemplate& pod, FieldErrors& errors,
                 FieldErrors& notes) {
  const std::string& key = spec.devices.world_size_annotation;
  const Layout& layout = EngineRoleOf(spec, role).layout;
  if (layout.pods > 1 && layout.ranks_per_pod != spec.devices.per_node) {
    notes.push_back({fmt::format("spec.{}.ranksPerPod", RoleName(role)),
                     fmt::format("is {}, but a scheduler that reads {} takes an instance of "
                                 "several pods only if each has a node's {} devices",
                                 layout.ranks_per_pod, key, spec.devices.per_node)});
  }
  const auto text = pod.Annotation(key);
  const int block = text ? WholeNumber(*text).value_or(0) : layout.WorldSize();
  if (text &&
      (block == 0 || layout.WorldSize() % block != 0 || block % layout.ranks_per_pod != 0)) {
    errors.push_back(
        {pod.AnnotationPath(key),
         fmt::format("{} does not split {} pods x {} devices = {} into equal blocks "
                     "of whole pods; remove it for one block",
                     Quote(*text), layout.pods, layout.ranks_per_pod, layout.WorldSize())});
  }
}

void NoteOtherAffinity(const RoleTemplate& pod, FieldErrors& notes) {
  const auto required =
      "/spec/affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution"_json_pointer;
  if (!pod.At(required).empty()) {
    notes.push_back({pod.SpecPath("affinity.podAffinity"),
                     "the scheduler looks for one pod that matches all required terms, and the "
                     "term of placement.topologyKey matches only the instance's own; unless "
                     "yours do too, no pod will get a node, so make them preferences"});
  }
}

}  // namespace

Placement ReadPlacement(Fields fields) {
  Placement placement;
  if (fields.Choice("gang", {"None", "Volcano"}) == "Volcano") {
    placement.gang = Gang::kVolcano;
  }
  placement.topology_key = fields.Text("topologyKey", 317).value_or("");
  if (!placement.topology_key.empty() && !IsQualifiedName(placement.topology_key)) {
    fields.Fail("topologyKey", Quote(placement.topology_key) +
                                   " is not the key of a label; write NAME or example.com/NAME");
  }
  fields.RefuseUnknown();
  return placement;
}

void CheckPlacement(const Spec& spec, FieldErrors& errors, FieldErrors& notes) {
  // After a mistake, a layout may not be the one that was meant.
  const bool has_blocks = errors.empty() && !spec.devices.world_size_annotation.empty();
  const bool has_gang = spec.placement.gang != Gang::kNone;
  for (const Role role : kEngineRoles) {
    const RoleTemplate pod(spec, role);
    if (has_gang) {
      CheckScheduler(pod, errors, notes);
      CheckGroupAnnotations(pod, errors);
    }
    if (has_gang && has_blocks) {
      CheckBlocks(spec, role, pod, errors, notes);
    }
    if (!spec.placement.topology_key.empty()) {
      NoteOtherAffinity(pod, notes);
    }
  }
  const bool spans_nodes = spec.prefill.layout.pods > 1 || spec.decode.layout.pods > 1;
  if (has_blocks && spans_nodes && !has_gang && spec.placement.topology_key.empty()) {
    notes.push_back({"spec.placement",
                     fmt::format("only Volcano reads {}, so nothing keeps an instance's pods in "
                                 "one block; set gang to Volcano, or give a topologyKey",
                                 spec.devices.world_size_annotation)});
  }
}

}  // namespace tandem::api
