#include "agent/engine/mindie/roles.h"

#include <algorithm>

namespace tandem::agent::mindie {
namespace {

using nlohmann::json;

constexpr uint64_t kDpIdsOfUnit = 10000;
// No instance has more units than ranks.
constexpr uint64_t kMaxRanks = 1024;
// A decode server multiplies a prefill's id by kDpIdsOfUnit in 32 bits.
constexpr uint64_t kHighestPrefillId = 429495;
// Blocks of decode ids above that, all within 31 bits.
constexpr uint64_t kDecodeBlocks = 2'000'000;

uint64_t FirstUnitId(const v1::Offer& offer, v1::Role role) {
  const uint64_t random = offer.roster().id();
  return role == v1::ROLE_PREFILL ? 1 + random % (kHighestPrefillId - kMaxRanks)
                                  : kHighestPrefillId + 1 + random % kDecodeBlocks * kMaxRanks;
}

json NodeOf(const v1::PodInventory& pod, const v1::Offer& offer, bool super_pods) {
  json node = {{"server_ip", pod.pod_ip()},
               {"host_ip", pod.host_ip()},
               {"sp_size", offer.sp()},
               {"cp_size", offer.cp()},
               {"dp_inst_list", json::array()}};
  if (super_pods) {
    node["super_pod_id"] = std::to_string(pod.super_pod_id());
  }
  return node;
}

json DeviceOf(const v1::Chip& chip, uint32_t place_in_pod, uint32_t rank, bool super_pods) {
  json device = {{"device_id", chip.id()},
                 {"device_ip", chip.ip()},
                 {"device_logical_id", std::to_string(place_in_pod)},
                 {"rank_id", std::to_string(rank)}};
  if (super_pods) {
    device["super_device_id"] = chip.super_device_id();
  }
  return device;
}

}  // namespace

Status CheckOffer(const v1::Offer& offer) {
  const auto& pods = offer.roster().pods();
  const uint64_t ranks_per_pod = pods.empty() ? 0 : pods[0].chips_size();
  const uint64_t ranks = pods.size() * ranks_per_pod;
  const bool is_even = std::ranges::all_of(pods, [&](const v1::PodInventory& pod) {
    return static_cast<uint64_t>(pod.chips_size()) == ranks_per_pod;
  });
  if (!is_even || ranks == 0 || ranks > kMaxRanks || offer.dp() == 0 || ranks % offer.dp() != 0) {
    return Error{Code::kDataLoss, "its offer is malformed"};
  }
  return {};
}

std::vector<Unit> UnitsOf(const v1::Offer& offer, v1::Role role, bool super_pods) {
  const auto& pods = offer.roster().pods();
  const uint32_t ranks_per_pod = pods[0].chips_size();
  const uint32_t ranks = pods.size() * ranks_per_pod;
  const uint32_t ranks_in_group = ranks / offer.dp();
  const uint32_t ranks_in_unit = offer.distributed() ? ranks_in_group : ranks;

  std::vector<Unit> units(ranks / ranks_in_unit);
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    const v1::PodInventory& pod = pods[rank / ranks_per_pod];
    const uint32_t place_in_pod = rank % ranks_per_pod;
    const uint32_t place_in_unit = rank % ranks_in_unit;
    Unit& unit = units[rank / ranks_in_unit];
    if (place_in_unit == 0 || place_in_pod == 0) {
      unit.nodes.push_back(NodeOf(pod, offer, super_pods));
    }
    // A group that spans pods is listed on each, by the same id.
    json& groups = unit.nodes.back()["dp_inst_list"];
    if (groups.empty() || rank % ranks_in_group == 0) {
      const uint64_t unit_id = FirstUnitId(offer, role) + rank / ranks_in_unit;
      const uint64_t dp_id = unit_id * kDpIdsOfUnit + place_in_unit / ranks_in_group;
      unit.dp_ids.insert(dp_id);
      groups.push_back({{"dp_inst_id", dp_id}});
    }
    groups.back()["device"].push_back(
        DeviceOf(pod.chips(place_in_pod), place_in_pod, rank, super_pods));
  }
  return units;
}

std::string FormatRole(const Unit& own, const std::vector<const Unit*>& peers) {
  json body = {{"local", own.nodes}, {"peers", json::array()}};
  for (const Unit* peer : peers) {
    body["peers"].push_back(peer->nodes);
  }
  return body.dump();
}

}  // namespace tandem::agent::mindie
