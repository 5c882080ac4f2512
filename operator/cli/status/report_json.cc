#include "operator/cli/status/report_json.h"

#include <nlohmann/json.hpp>

#include "operator/cli/status/failures.h"
#include "operator/kube/fields.h"

namespace tandem::cli {
namespace {

using kube::At;
using kube::NumberAt;
using kube::TextAt;
using nlohmann::json;

template <typename Value>
json OrNull(const std::optional<Value>& value) {
  return value ? json(*value) : json();
}

json PodsJson(const std::vector<PodReport>& pods) {
  json list = json::array();
  for (const PodReport& pod : pods) {
    json& entry = list.emplace_back();
    entry["name"] = pod.name;
    entry["node"] = pod.node;
    entry["ready"] = pod.ready;
    entry["restarts"] = pod.restarts;
    entry["problem"] = pod.problem;
    entry["pid"] = pod.pid;
    entry["probeAddress"] = pod.probe_address;
  }
  return list;
}

json RankJson(const api::RankStatus& rank, const InstanceReport& instance) {
  const PodReport pod =
      rank.pod < std::ssize(instance.pods) ? instance.pods[rank.pod] : PodReport();
  json entry;
  entry["rank"] = rank.rank;
  entry["state"] = api::StateName(rank.state);
  entry["pod"] = pod.name;
  entry["node"] = pod.node;
  entry["dpRank"] = rank.dp_rank;
  entry["tpRank"] = rank.tp_rank;
  entry["pid"] = rank.pid;
  entry["device"] = rank.device;
  entry["deviceId"] = rank.device_id;
  entry["epoch"] = rank.epoch;
  entry["restarts"] = rank.restarts;
  return entry;
}

json InstanceJson(const InstanceReport& instance) {
  const api::AgentStatus leader = instance.leader.value_or(api::AgentStatus());
  json entry;
  entry["name"] = instance.name;
  entry["role"] = instance.role;
  entry["state"] = StateOf(instance);
  entry["old"] = instance.old;
  entry["leaderError"] = instance.leader_error;
  entry["held"] = instance.held;
  entry["replaceAt"] = instance.replace_at;
  entry["replacements"] = instance.replacements;
  entry["pods"] = PodsJson(instance.pods);
  entry["formerPods"] = PodsJson(instance.former_pods);
  entry["revision"] = leader.revision;
  entry["givenUp"] = leader.given_up;
  entry["loadProgress"] = leader.load_progress;
  entry["waitingFor"] = leader.waiting_for;
  entry["adapters"] = json::array();
  for (const api::AdapterStatus& adapter : leader.adapters) {
    entry["adapters"].push_back({{"name", adapter.name},
                                 {"state", api::StateName(adapter.state)},
                                 {"message", adapter.message}});
  }
  entry["ranks"] = json::array();
  for (const api::RankStatus& rank : leader.ranks) {
    entry["ranks"].push_back(RankJson(rank, instance));
  }
  return entry;
}

json FailureJson(const FailureReport& failure) {
  const api::AgentFailure& cause = failure.cause;
  json entry;
  entry["instance"] = failure.instance;
  entry["pod"] = failure.pod;
  entry["node"] = failure.node;
  entry["run"] = failure.run;
  entry["id"] = cause.id;
  entry["time"] = cause.time;
  entry["reason"] = cause.reason;
  entry["message"] = cause.message;
  entry["ranks"] = cause.ranks;
  entry["deviceId"] = cause.device_id;
  entry["stoppedRanks"] = cause.stopped_ranks;
  entry["exitCode"] = OrNull(cause.exit_code);
  entry["signal"] = OrNull(cause.signal);
  entry["lastLines"] = cause.last_lines;
  entry["recoverySeconds"] = OrNull(cause.recovery_seconds);
  entry["loadSeconds"] = OrNull(cause.load_seconds);
  return entry;
}

json RoleJson(const RoleReport& role) {
  json entry;
  entry["name"] = role.name;
  entry["desiredReplicas"] = role.desired;
  entry["replicas"] = role.existing;
  entry["readyReplicas"] = role.ready;
  entry["updatedReplicas"] = role.updated;
  entry["scaler"] = role.scaler;
  return entry;
}

json DeploymentJson(const DeploymentReport& deployment) {
  json entry;
  entry["name"] = deployment.name;
  entry["namespace"] = deployment.namespace_name;
  entry["url"] = deployment.url;
  entry["pid"] = deployment.pid;
  entry["available"] = deployment.available;
  entry["ready"] = deployment.ready;
  entry["notes"] = deployment.notes;
  entry["newerRendering"] = deployment.newer_rendering;
  entry["roles"] = json::array();
  for (const RoleReport& role : deployment.roles) {
    entry["roles"].push_back(RoleJson(role));
  }
  entry["routers"] = PodsJson(deployment.routers);
  entry["formerRouters"] = PodsJson(deployment.former_routers);
  entry["instances"] = json::array();
  for (const InstanceReport& instance : deployment.instances) {
    entry["instances"].push_back(InstanceJson(instance));
  }
  entry["failures"] = json::array();
  for (std::size_t index = 0; index < deployment.failures.size(); ++index) {
    json& failure = entry["failures"].emplace_back(FailureJson(deployment.failures[index]));
    failure["first"] = FirstOfTrouble(deployment.failures, index) == index;
  }
  return entry;
}

std::string Dump(const json& document, JsonLayout layout) {
  const int indent = layout == JsonLayout::kIndented ? 2 : -1;
  return document.dump(indent, ' ', /*ensure_ascii=*/true, json::error_handler_t::replace) + "\n";
}

std::vector<std::string> ReadTexts(const json& list) {
  std::vector<std::string> texts;
  for (const json& item : list) {
    texts.push_back(TextAt(item, {}));
  }
  return texts;
}

std::vector<int> ReadNumbers(const json& list) {
  std::vector<int> numbers;
  for (const json& item : list) {
    numbers.push_back(static_cast<int>(NumberAt(item, {})));
  }
  return numbers;
}

template <typename Number>
std::optional<Number> ReadOptional(const json& value) {
  return value.is_number() ? std::optional(value.get<Number>()) : std::nullopt;
}

FailureReport ReadFailure(const json& entry) {
  return {.instance = TextAt(entry, {"instance"}),
          .pod = TextAt(entry, {"pod"}),
          .node = TextAt(entry, {"node"}),
          .run = TextAt(entry, {"run"}),
          .cause = {.id = NumberAt(entry, {"id"}),
                    .time = TextAt(entry, {"time"}),
                    .reason = TextAt(entry, {"reason"}),
                    .message = TextAt(entry, {"message"}),
                    .ranks = ReadNumbers(At(entry, {"ranks"})),
                    .device_id = TextAt(entry, {"deviceId"}),
                    .stopped_ranks = ReadNumbers(At(entry, {"stoppedRanks"})),
                    .exit_code = ReadOptional<int>(At(entry, {"exitCode"})),
                    .signal = ReadOptional<int>(At(entry, {"signal"})),
                    .last_lines = ReadTexts(At(entry, {"lastLines"})),
                    .recovery_seconds = ReadOptional<double>(At(entry, {"recoverySeconds"})),
                    .load_seconds = ReadOptional<double>(At(entry, {"loadSeconds"}))}};
}

std::vector<PodReport> ReadPods(const json& list) {
  std::vector<PodReport> pods;
  for (const json& pod : list) {
    pods.push_back({.name = TextAt(pod, {"name"}),
                    .node = TextAt(pod, {"node"}),
                    .ready = At(pod, {"ready"}) == true,
                    .restarts = static_cast<int>(NumberAt(pod, {"restarts"})),
                    .problem = TextAt(pod, {"problem"}),
                    .pid = static_cast<int>(NumberAt(pod, {"pid"})),
                    .probe_address = TextAt(pod, {"probeAddress"})});
  }
  return pods;
}

DeploymentReport ReadDeployment(const json& entry) {
  DeploymentReport deployment = {.name = TextAt(entry, {"name"}),
                                 .namespace_name = TextAt(entry, {"namespace"}),
                                 .url = TextAt(entry, {"url"}),
                                 .pid = static_cast<int>(NumberAt(entry, {"pid"})),
                                 .available = At(entry, {"available"}) == true,
                                 .ready = At(entry, {"ready"}) == true,
                                 .notes = ReadTexts(At(entry, {"notes"})),
                                 .routers = ReadPods(At(entry, {"routers"}))};
  for (const json& instance : At(entry, {"instances"})) {
    deployment.instances.push_back(
        {.name = TextAt(instance, {"name"}),
         .role = TextAt(instance, {"role"}),
         .pods = ReadPods(At(instance, {"pods"})),
         .replacements = static_cast<int>(NumberAt(instance, {"replacements"})),
         .held = TextAt(instance, {"held"}),
         .replace_at = TextAt(instance, {"replaceAt"}),
         .replacing = TextAt(instance, {"state"}) == "Replacing"});
  }
  for (const json& failure : At(entry, {"failures"})) {
    deployment.failures.push_back(ReadFailure(failure));
  }
  return deployment;
}

}  // namespace

std::string FormatJson(const Reports& reports, JsonLayout layout) {
  json document;
  document["deployments"] = json::array();
  for (const DeploymentReport& deployment : reports) {
    document["deployments"].push_back(DeploymentJson(deployment));
  }
  return Dump(document, layout);
}

std::string FormatJsonError(const Error& error) {
  json document;
  document["error"] = error.message;
  return Dump(document, JsonLayout::kOneLine);
}

Result<Reports> ParseReports(std::string_view text) {
  const Result<json> document = kube::ParseObject(text);
  if (!document.ok() || !At(*document, {"deployments"}).is_array()) {
    return Error{Code::kDataLoss, "is not what tandem up writes"};
  }
  Reports reports;
  for (const json& entry : At(*document, {"deployments"})) {
    reports.push_back(ReadDeployment(entry));
  }
  return reports;
}

}  // namespace tandem::cli
