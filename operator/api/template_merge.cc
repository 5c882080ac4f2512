#include "operator/api/template_merge.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "operator/api/overlay.h"
#include "operator/api/types.h"

namespace tandem::api {
namespace {

using nlohmann::json;

constexpr std::string_view kPreferences = "preferredDuringSchedulingIgnoredDuringExecution";

// A list whose entries join the base's.
struct JoinedList {
  std::string_view key;
  // An entry replaces the base's that agrees in these fields, or without any, that equals it.
  std::array<std::string_view, 3> identity = {};
};

constexpr std::array kJoinedLists = {
    JoinedList{"containers", {"name"}},
    JoinedList{"initContainers", {"name"}},
    JoinedList{"env", {"name"}},
    JoinedList{"envFrom"},
    JoinedList{"ports", {"containerPort"}},
    JoinedList{"volumes", {"name"}},
    JoinedList{"volumeMounts", {"mountPath"}},
    JoinedList{"volumeDevices", {"devicePath"}},
    JoinedList{"resourceClaims", {"name"}},
    JoinedList{"claims", {"name"}},
    JoinedList{"imagePullSecrets", {"name"}},
    JoinedList{"hostAliases", {"ip"}},
    JoinedList{"readinessGates"},
    JoinedList{"schedulingGates"},
    JoinedList{"tolerations", {"key", "value", "effect"}},
    JoinedList{"topologySpreadConstraints", {"topologyKey", "whenUnsatisfiable"}},
    JoinedList{"requiredDuringSchedulingIgnoredDuringExecution"},
    JoinedList{kPreferences},
    JoinedList{"supplementalGroups"},
    JoinedList{"sysctls", {"name"}},
    JoinedList{"add"},
    JoinedList{"drop"},
};

const json& FieldOf(const json& object, std::string_view key) {
  return ValueAt(object, json::json_pointer() / std::string(key));
}

bool AreSame(const JoinedList& list, const json& one, const json& other) {
  if (list.identity.front().empty() || !one.is_object() || !other.is_object()) {
    return one == other;
  }
  return std::ranges::all_of(list.identity, [&](std::string_view field) {
    return field.empty() || FieldOf(one, field) == FieldOf(other, field);
  });
}

void Merge(json& base, const json& patch, std::string_view key);

void JoinList(const JoinedList& list, json& base, const json& patch) {
  json added = json::array();
  // Each of the base's entries is replaced once, since a patch may have a port for TCP and for UDP.
  std::vector<json*> untouched;
  for (json& entry : base) {
    untouched.push_back(&entry);
  }
  for (const json& entry : patch) {
    const auto same = std::ranges::find_if(
        untouched, [&](const json* other) { return AreSame(list, entry, *other); });
    if (same == untouched.end()) {
      added.push_back(entry);
      continue;
    }
    if (list.key == "containers" || list.key == "initContainers") {
      Merge(**same, entry, "");
    } else {
      // Merging could leave two sources, such as both value and valueFrom.
      **same = entry;
    }
    untouched.erase(same);
  }
  base.insert(list.key == "initContainers" ? base.begin() : base.end(), added.begin(), added.end());
}

// A node must match one term, so it matches both lists if it matches the union of a pair.
json PairNodeTerms(const json& base, const json& patch) {
  json pairs = json::array();
  for (const json& first : base) {
    for (const json& second : patch) {
      json pair = first.is_object() ? first : json::object();
      for (const char* key : {"matchExpressions", "matchFields"}) {
        const json& more = FieldOf(second, key);
        if (more.is_array() && FieldOf(pair, key).is_array()) {
          JoinList({key}, pair[key], more);
        } else if (!more.is_null()) {
          pair[key] = more;
        }
      }
      pairs.push_back(std::move(pair));
    }
  }
  return pairs;
}

void MergeList(json& base, const json& patch, std::string_view key) {
  const auto* list = std::ranges::find(kJoinedLists, key, &JoinedList::key);
  // Nothing else could take back what Tandem puts in these two.
  const bool clears = patch.empty() && (key == kPreferences || key == "drop");
  if (key == "nodeSelectorTerms" && !base.empty()) {
    base = patch.empty() ? base : PairNodeTerms(base, patch);
  } else if (list != kJoinedLists.end() && !clears) {
    JoinList(*list, base, patch);
  } else {
    base = patch;
  }
}

// A probe or a hook may have only one handler, and a profile only one type.
void DropOtherChoice(json& base, const json& patch, std::string_view key) {
  constexpr std::array kHandlers = {"exec", "httpGet", "tcpSocket", "grpc", "sleep"};
  const auto is_chosen = [&](const char* handler) { return patch.contains(handler); };
  const bool has_handler = key.ends_with("Probe") || key == "postStart" || key == "preStop";
  if (has_handler && std::ranges::any_of(kHandlers, is_chosen)) {
    for (const char* handler : kHandlers) {
      if (!is_chosen(handler)) {
        base.erase(handler);
      }
    }
  }
  if (key.ends_with("Profile") && patch.contains("type")) {
    base.erase("localhostProfile");
  }
}

void Merge(json& base, const json& patch, std::string_view key) {
  if (base.is_object() && patch.is_object()) {
    DropOtherChoice(base, patch, key);
    for (const auto& item : patch.items()) {
      Merge(base[item.key()], item.value(), item.key());
    }
  } else if (base.is_array() && patch.is_array()) {
    MergeList(base, patch, key);
  } else {
    base = patch;
  }
}

// For a pod's spec or a container. The kubelet would refuse to start root beside Tandem's
// runAsNonRoot, and the API server refuses privileged beside its allowPrivilegeEscalation.
void SpellOutSecurity(json& holder) {
  const json& asked = FieldOf(holder, "securityContext");
  if (FieldOf(asked, "runAsUser") == 0) {
    holder["securityContext"].emplace("runAsNonRoot", false);
  }
  if (FieldOf(asked, "privileged") == true) {
    holder["securityContext"].emplace("allowPrivilegeEscalation", true);
  }
}

json SpeltOut(json pod_template) {
  if (!FieldOf(pod_template, "spec").is_object()) {
    return pod_template;
  }
  json& spec = pod_template["spec"];
  SpellOutSecurity(spec);
  for (const char* key : {"containers", "initContainers"}) {
    if (FieldOf(spec, key).is_array()) {
      std::for_each(spec[key].begin(), spec[key].end(), SpellOutSecurity);
    }
  }
  return pod_template;
}

}  // namespace

void MergeTemplates(json& base, const json& patch) {
  Merge(base, patch, "");
}

void MergePodTemplate(json& pod, const json& user_template) {
  MergeTemplates(pod, SpeltOut(user_template));
  // A template may tune this step whether or not the present model needs it. Only Tandem's own
  // entry has a command.
  if (const auto steps = "/spec/initContainers"_json_pointer; pod.contains(steps)) {
    std::erase_if(pod[steps].get_ref<json::array_t&>(), [](const json& step) {
      return step.at("name") == kPrepareModelContainer && !step.contains("command");
    });
  }
}

}  // namespace tandem::api
