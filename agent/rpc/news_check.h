#pragma once

#include <algorithm>

#include "agent/executor/topology.h"
#include "proto/pods.pb.h"

namespace tandem::agent {

// Whether a pod speaks only of its own ranks, and blames only those of their group.
inline bool IsSound(const v1::GroupNews& news, const Topology& topology, uint32_t pod) {
  if (news.group() >= topology.groups) {
    return false;
  }
  const RankRange group = topology.Group(news.group());
  const RankRange own = group.Intersect(topology.Pod(pod));
  const auto is_own = [own](const auto& item) { return own.Contains(item.rank()); };
  const auto is_in_group = [group](uint32_t rank) { return group.Contains(rank); };
  const auto lies_in_group = [group](const v1::LaneVitals& lane) {
    return group.Contains(lane.first_rank()) &&
           lane.rank_count() <= group.first + group.count - lane.first_rank();
  };
  const v1::Fault& fault = news.fault();
  const bool blames_soundly = !fault.ranks().empty() && v1::Fault::Cause_IsValid(fault.cause()) &&
                              std::ranges::all_of(fault.ranks(), is_in_group);
  return own.count > 0 && (!news.has_fault() || blames_soundly) &&
         std::ranges::all_of(news.running().ranks(), is_own) &&
         std::ranges::all_of(news.running().lanes(), lies_in_group) &&
         std::ranges::all_of(news.gone().ranks(), is_own);
}

inline bool IsSound(const v1::PodNews& news, const Topology& topology, uint32_t pod) {
  return std::ranges::all_of(
      news.groups(), [&](const v1::GroupNews& item) { return IsSound(item, topology, pod); });
}

}  // namespace tandem::agent
