#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "proto/config.pb.h"

namespace tandem::agent {

// Neighbouring ranks of an instance.
struct RankRange {
  uint32_t first = 0;
  uint32_t count = 1;

  [[nodiscard]] uint32_t end() const { return first + count; }
  [[nodiscard]] bool Contains(uint32_t rank) const { return rank >= first && rank < end(); }
  [[nodiscard]] RankRange Intersect(RankRange other) const;
  [[nodiscard]] std::vector<uint32_t> List() const;

  bool operator==(const RankRange&) const = default;
};

// How an instance's ranks divide into data-parallel groups, and into pods. The first rank of a
// group is its root.
struct Topology {
  static Topology Of(const v1::NativeConfig& config);
  // An external engine's ranks fail together, so they are all one group.
  static Topology Of(const v1::AgentConfig& config);

  uint32_t groups = 1;
  uint32_t group_size = 1;
  uint32_t ranks_per_pod = 1;

  [[nodiscard]] RankRange all() const { return {0, groups * group_size}; }
  [[nodiscard]] uint32_t pods() const { return all().count / ranks_per_pod; }
  [[nodiscard]] RankRange Group(uint32_t group) const { return {group * group_size, group_size}; }
  [[nodiscard]] RankRange Pod(uint32_t pod) const { return {pod * ranks_per_pod, ranks_per_pod}; }
  [[nodiscard]] uint32_t GroupOf(uint32_t rank) const { return rank / group_size; }
  [[nodiscard]] uint32_t PodOf(uint32_t rank) const { return rank / ranks_per_pod; }
  [[nodiscard]] uint32_t RootOf(uint32_t rank) const { return rank - rank % group_size; }
  // Those that have any of the ranks.
  [[nodiscard]] std::vector<uint32_t> PodsOf(RankRange ranks) const;
  [[nodiscard]] std::vector<uint32_t> GroupsOf(RankRange ranks) const;
};

// "rank 3" or "ranks 0-3, 7". The numbers are ascending.
std::string NameNumbered(std::string_view noun, std::span<const uint32_t> numbers);

inline std::string NameRanks(std::span<const uint32_t> ranks) {
  return NameNumbered("rank", ranks);
}

}  // namespace tandem::agent
