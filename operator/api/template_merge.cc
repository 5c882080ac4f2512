#include "operator/api/template_merge.h"

#include <algorithm>
#include <cstddef>
#include <nlohmann/json.hpp>
#include <string_view>

#include "operator/api/types.h"

namespace tandem::api {
namespace {

using nlohmann::json;

// The field that tells a list's entries apart, or nothing for a list that is replaced whole.
std::string_view IdentityField(std::string_view list) {
  if (list == "containers" || list == "initContainers" || list == "env" || list == "volumes") {
    return "name";
  }
  if (list == "volumeMounts") {
    return "mountPath";
  }
  return list == "ports" ? "containerPort" : "";
}

void Merge(json& base, const json& patch, std::string_view key);

void MergeList(json& base, const json& patch, std::string_view key) {
  const std::string_view identity = IdentityField(key);
  std::ptrdiff_t added = 0;
  for (const json& entry : patch) {
    const auto same = std::find_if(base.begin(), base.end(), [&](const json& other) {
      return entry.contains(identity) && other.contains(identity) &&
             entry.at(identity) == other.at(identity);
    });
    if (same == base.end()) {
      base.insert(key == "initContainers" ? base.begin() + added++ : base.end(), entry);
    } else if (key == "containers" || key == "initContainers") {
      Merge(*same, entry, "");
    } else {
      // Merging could leave two sources, such as both value and valueFrom.
      *same = entry;
    }
  }
}

void Merge(json& base, const json& patch, std::string_view key) {
  if (base.is_object() && patch.is_object()) {
    // A probe may have only one handler.
    if (key.ends_with("Probe") &&
        (patch.contains("exec") || patch.contains("tcpSocket") || patch.contains("grpc"))) {
      base.erase("httpGet");
    }
    for (const auto& item : patch.items()) {
      Merge(base[item.key()], item.value(), item.key());
    }
  } else if (base.is_array() && patch.is_array() && !IdentityField(key).empty()) {
    MergeList(base, patch, key);
  } else {
    base = patch;
  }
}

}  // namespace

void MergeTemplates(json& base, const json& patch) {
  Merge(base, patch, "");
}

void MergePodTemplate(json& pod, const json& user_template) {
  MergeTemplates(pod, user_template);
  // A template may tune this step whether or not the present model needs it. Only Tandem's own
  // entry has a command.
  if (const auto steps = "/spec/initContainers"_json_pointer; pod.contains(steps)) {
    std::erase_if(pod[steps].get_ref<json::array_t&>(), [](const json& step) {
      return step.at("name") == kPrepareModelContainer && !step.contains("command");
    });
  }
}

}  // namespace tandem::api
