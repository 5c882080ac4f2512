#include "agent/engine/mindie/rank_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

namespace tandem::agent::mindie {
namespace {

using nlohmann::json;

// The plugin's own server_id is the node's address in old releases and the pod's UID in new ones.
// HCCL needs only that no two are equal.
std::string ServerId(const v1::Roster& roster, const v1::PodInventory& pod) {
  const bool shares_node =
      std::ranges::count(roster.pods(), pod.host_ip(), &v1::PodInventory::host_ip) > 1;
  return shares_node ? pod.pod_ip() : pod.host_ip();
}

json ListSuperPods(const v1::Roster& roster) {
  std::map<int32_t, json> servers;
  for (const v1::PodInventory& pod : roster.pods()) {
    servers[pod.super_pod_id()].push_back({{"server_id", ServerId(roster, pod)}});
  }
  json list = json::array();
  for (const auto& [id, members] : servers) {
    list.push_back({{"super_pod_id", std::to_string(id)}, {"server_list", members}});
  }
  return list;
}

Error Lacks(const std::string& what) {
  return {Code::kInvalidArgument, "the device plugin's annotation has no usable " + what};
}

}  // namespace

Status CheckChips(const v1::PodInventory& pod, bool super_pods) {
  for (const v1::Chip& chip : pod.chips()) {
    if (chip.ip().empty()) {
      return Lacks(fmt::format("device_ip for NPU {}; set one with hccn_tool", chip.id()));
    }
    if (super_pods && chip.super_device_id().empty()) {
      return Lacks(fmt::format("super_device_id for NPU {}, which the scene needs", chip.id()));
    }
  }
  if (super_pods && !pod.has_super_pod_id()) {
    return Lacks("super_pod_id, which the scene needs");
  }
  return {};
}

std::string FormatRankTable(const v1::Roster& roster, bool super_pods) {
  json table = {{"status", "completed"},
                {"version", super_pods ? "1.2" : "1.0"},
                {"server_count", std::to_string(roster.pods_size())}};
  for (int rank = 0; const v1::PodInventory& pod : roster.pods()) {
    json server = {{"server_id", ServerId(roster, pod)},
                   {"host_ip", pod.host_ip()},
                   {"container_ip", pod.pod_ip()}};
    for (const v1::Chip& chip : pod.chips()) {
      json device = {
          {"device_id", chip.id()}, {"device_ip", chip.ip()}, {"rank_id", std::to_string(rank++)}};
      if (super_pods) {
        device["super_device_id"] = chip.super_device_id();
      }
      server["device"].push_back(device);
    }
    table["server_list"].push_back(server);
  }
  if (super_pods) {
    table["super_pod_list"] = ListSuperPods(roster);
  }
  return table.dump(2);
}

}  // namespace tandem::agent::mindie
