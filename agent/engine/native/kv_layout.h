#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "agent/executor/topology.h"
#include "common/result.h"
#include "proto/rank.pb.h"

namespace tandem::agent {

// The bytes of a sequence's KV that one rank holds.
struct KvSpan {
  uint32_t rank = 0;
  uint64_t offset = 0;
  uint64_t size = 0;

  [[nodiscard]] uint64_t end() const { return offset + size; }
};

// How a sequence's KV divides among a group's ranks. On its way it is the same equal parts whatever
// the group's size, so each role cuts it to suit itself and the agent never looks inside.
class KvLayout {
 public:
  // `shares` is in the order of the group's ranks. Fails unless they hold each part once.
  static Result<KvLayout> Of(RankRange group, std::span<const v1::ModelShare> shares);

  [[nodiscard]] uint32_t parts() const { return parts_; }

  // One span for each rank, in order.
  [[nodiscard]] Result<std::vector<KvSpan>> Cut(uint64_t total_bytes) const;

 private:
  KvLayout() = default;

  uint32_t parts_ = 0;
  // In parts, not bytes.
  std::vector<KvSpan> spans_;
};

}  // namespace tandem::agent
