#include "operator/plan/problem.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <tuple>

#include "common/exit_code.h"
#include "common/text.h"
#include "operator/api/types.h"
#include "operator/api/volumes.h"
#include "operator/kube/fields.h"

namespace tandem::plan {
namespace {

using kube::At;
using kube::TextAt;
using nlohmann::json;

constexpr size_t kMaxDetailBytes = 2000;

// "summary: detail". A long detail is the tail of a log, whose end matters most.
Problem Explain(Reason reason, const std::string& summary, std::string detail) {
  detail.erase(detail.find_last_not_of(" \r\n") + 1);
  if (detail.size() > kMaxDetailBytes) {
    detail = "..." + ToValidUtf8(detail.substr(detail.size() - kMaxDetailBytes));
  }
  return {reason, detail.empty() ? summary : summary + ": " + detail};
}

// The kubelet's words for a Secret, or a key of one, that a variable or a volume needs.
bool NamesMissingSecret(const std::string& message) {
  const auto says = [&](std::string_view words) {
    return message.find(words) != std::string::npos;
  };
  return (says("secret \"") && says("\" not found")) || says(" in Secret ") ||
         says("non-existent secret key");
}

std::optional<Problem> DiagnoseWaiting(const json& container) {
  const std::string reason = TextAt(container, {"state", "waiting", "reason"});
  std::string detail = TextAt(container, {"state", "waiting", "message"});
  if (reason.find("Image") != std::string::npos) {
    // Between attempts, the kubelet repeats the last error after words of its own.
    constexpr std::string_view kLastError = "ErrImagePull: ";
    if (const size_t found = detail.find(kLastError); found != std::string::npos) {
      detail.erase(0, found + kLastError.size());
    }
    return Explain(Reason::kImagePullFailed, "cannot pull " + TextAt(container, {"image"}), detail);
  }
  // Such as CreateContainerConfigError.
  if (reason.starts_with("Create") && reason.ends_with("Error")) {
    return Explain(NamesMissingSecret(detail) ? Reason::kMissingSecret : Reason::kContainerFailed,
                   "cannot create container " + TextAt(container, {"name"}), detail);
  }
  return std::nullopt;
}

// Null for a model from the hub.
const json& ModelVolume(const json& pod) {
  static const json none;
  for (const json& volume : At(pod, {"spec", "volumes"})) {
    if (TextAt(volume, {"name"}) == api::kModelVolume) {
      return volume;
    }
  }
  return none;
}

std::string ModelClaim(const json& pod) {
  return TextAt(ModelVolume(pod), {"persistentVolumeClaim", "claimName"});
}

// A container's own message has only the path inside the pod, which the user never wrote.
std::string DescribeUnusableModel(const json& pod) {
  if (const std::string folder = TextAt(ModelVolume(pod), {"hostPath", "path"}); !folder.empty()) {
    return fmt::format("cannot serve from {} on node {}", folder,
                       TextAt(pod, {"spec", "nodeName"}));
  }
  const std::string claim = ModelClaim(pod);
  return claim.empty() ? "cannot serve the model" : "cannot serve from claim " + claim;
}

std::optional<Problem> DiagnoseExit(const json& pod, const json& container) {
  const json& exit = LatestExit(container);
  const int64_t code = kube::NumberAt(exit, {"exitCode"});
  if (code == kExitOk) {
    return std::nullopt;
  }
  const std::string name = TextAt(container, {"name"});
  const std::string detail = TextAt(exit, {"message"});
  if (code == kExitBadModel &&
      (name == api::kEngineContainer || name == api::kPrepareModelContainer)) {
    return Explain(Reason::kModelUnavailable, DescribeUnusableModel(pod), detail);
  }
  if (code == kExitBadDevices && name == api::kEngineContainer) {
    return Explain(Reason::kDevicesUnknown,
                   "no usable list of its devices on node " + TextAt(pod, {"spec", "nodeName"}),
                   detail);
  }
  const bool out_of_memory = TextAt(exit, {"reason"}) == "OOMKilled";
  const std::string how =
      out_of_memory ? "ran out of memory" : fmt::format("exited with status {}", code);
  Problem problem =
      Explain(Reason::kContainerFailed, fmt::format("container {} {}", name, how), detail);
  problem.may_be_anothers = name == api::kEngineContainer && code == kExitFailure && !out_of_memory;
  return problem;
}

std::optional<Problem> DiagnoseContainers(const json& pod) {
  for (const char* list : {"initContainerStatuses", "containerStatuses"}) {
    for (const json& container : At(pod, {"status", list})) {
      if (At(container, {"ready"}) == true) {
        continue;
      }
      if (auto problem = DiagnoseWaiting(container)) {
        return problem;
      }
      if (auto problem = DiagnoseExit(pod, container)) {
        problem->may_be_over = !At(container, {"state", "running"}).is_null();
        return problem;
      }
    }
  }
  return std::nullopt;
}

bool NamesModelClaim(const std::string& message, const json& pod) {
  return message.find("persistentvolumeclaim \"" + ModelClaim(pod) + '"') != std::string::npos;
}

std::optional<Problem> DiagnoseScheduling(const json& pod) {
  for (const json& condition : At(pod, {"status", "conditions"})) {
    if (TextAt(condition, {"type"}) == "PodScheduled" && TextAt(condition, {"status"}) == "False") {
      const std::string detail = TextAt(condition, {"message"});
      return NamesModelClaim(detail, pod)
                 ? Explain(Reason::kModelUnavailable, "cannot use the model's claim", detail)
                 : Explain(Reason::kUnschedulable, "cannot be scheduled", detail);
    }
  }
  return std::nullopt;
}

}  // namespace

std::string_view ReasonName(Reason reason) {
  switch (reason) {
    case Reason::kNameConflict:
      return "NameConflict";
    case Reason::kQuotaExceeded:
      return "QuotaExceeded";
    case Reason::kGangUnavailable:
      return "GangUnavailable";
    case Reason::kCreateRefused:
      return "CreateRefused";
    case Reason::kUpdateRefused:
      return "UpdateRefused";
    case Reason::kInstanceHeld:
      return "InstanceHeld";
    case Reason::kModelUnavailable:
      return "ModelUnavailable";
    case Reason::kDevicesUnknown:
      return "DevicesUnknown";
    case Reason::kImagePullFailed:
      return "ImagePullFailed";
    case Reason::kMissingSecret:
      return "MissingSecret";
    case Reason::kContainerFailed:
      return "ContainerFailed";
    case Reason::kPodFailed:
      return "PodFailed";
    case Reason::kUnschedulable:
      return "Unschedulable";
    case Reason::kPodStuck:
      return "PodStuck";
    case Reason::kScalerUnavailable:
      return "ScalerUnavailable";
  }
  Abort("a reason has no name");
}

const json& LatestExit(const json& container_status) {
  const json& current = At(container_status, {"state", "terminated"});
  return current.is_null() ? At(container_status, {"lastState", "terminated"}) : current;
}

std::optional<Problem> DiagnosePod(const json& pod) {
  const json& status = At(pod, {"status"});
  if (TextAt(status, {"phase"}) == "Failed") {
    const std::string reason = TextAt(status, {"reason"});
    return Explain(Reason::kPodFailed, reason.empty() ? "failed" : reason,
                   TextAt(status, {"message"}));
  }
  if (auto problem = DiagnoseContainers(pod)) {
    return problem;
  }
  return DiagnoseScheduling(pod);
}

std::optional<Problem> DiagnoseWarnings(const std::vector<json>& events) {
  const std::string model_volume = fmt::format("volume \"{}\"", api::kModelVolume);
  std::optional<Problem> best;
  std::tuple<bool, std::string> best_rank;
  for (const json& event : events) {
    const std::string reason = TextAt(event, {"reason"});
    // The pod has a node by now. The other two mean that a container has started, which the pod's
    // status is about to show.
    if (reason == "FailedScheduling" || reason == "Unhealthy" || reason == "BackOff") {
      continue;
    }
    const std::string detail = TextAt(event, {"message"});
    const bool about_model = detail.find(model_volume) != std::string::npos;
    // By first sighting: the kubelet repeats its warnings in turn, so the latest keeps changing.
    const std::tuple rank(about_model, TextAt(event, {"metadata", "creationTimestamp"}));
    if (!best || rank > best_rank) {
      best_rank = rank;
      const Reason otherwise =
          NamesMissingSecret(detail) ? Reason::kMissingSecret : Reason::kPodStuck;
      best = about_model ? Explain(Reason::kModelUnavailable, "cannot mount the model", detail)
                         : Explain(otherwise, reason, detail);
    }
  }
  return best;
}

}  // namespace tandem::plan
