#include "agent/executor/topology.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace tandem::agent {

RankRange RankRange::Intersect(RankRange other) const {
  const uint32_t start = std::max(first, other.first);
  return {start, std::max(start, std::min(end(), other.end())) - start};
}

std::vector<uint32_t> RankRange::List() const {
  std::vector<uint32_t> ranks(count);
  std::iota(ranks.begin(), ranks.end(), first);
  return ranks;
}

Topology Topology::Of(const v1::AgentConfig& config) {
  const auto one_group = [](uint32_t pods, uint32_t ranks_per_pod) {
    return Topology{.group_size = pods * ranks_per_pod, .ranks_per_pod = ranks_per_pod};
  };
  if (config.has_mindie()) {
    return one_group(config.mindie().pods(), config.mindie().ranks_per_pod());
  }
  if (config.has_vllm()) {
    return one_group(config.vllm().pods_size(), config.vllm().ranks_per_pod());
  }
  return Of(config.native());
}

Topology Topology::Of(const v1::NativeConfig& config) {
  return {.groups = std::max(1U, config.dp()),
          .group_size = std::max(1U, config.tp()),
          .ranks_per_pod = std::max(1U, config.ranks_per_pod())};
}

std::vector<uint32_t> Topology::PodsOf(RankRange ranks) const {
  const uint32_t first = PodOf(ranks.first);
  return RankRange{first, PodOf(ranks.end() - 1) - first + 1}.List();
}

std::vector<uint32_t> Topology::GroupsOf(RankRange ranks) const {
  const uint32_t first = GroupOf(ranks.first);
  return RankRange{first, GroupOf(ranks.end() - 1) - first + 1}.List();
}

std::string NameNumbered(std::string_view noun, std::span<const uint32_t> numbers) {
  std::string text = fmt::format("{}{}", noun, numbers.size() == 1 ? "" : "s");
  for (size_t start = 0; start < numbers.size();) {
    size_t last = start;
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) {
      ++last;
    }
    text += fmt::format("{} {}", start == 0 ? "" : ",", numbers[start]);
    if (last > start) {
      text += fmt::format("-{}", numbers[last]);
    }
    start = last + 1;
  }
  return text;
}

}  // namespace tandem::agent
