#include "agent/engine/native/kv_layout.h"

#include <fmt/core.h>

namespace tandem::agent {

Result<KvLayout> KvLayout::Of(RankRange group, std::span<const v1::ModelShare> shares) {
  KvLayout layout;
  layout.parts_ = shares.front().total_kv_parts();
  uint64_t next_part = 0;
  for (uint32_t rank = group.first; rank < group.end(); ++rank) {
    const v1::ModelShare& share = shares[rank - group.first];
    const bool is_last = rank + 1 == group.end();
    if (share.total_kv_parts() != layout.parts_ || share.first_kv_part() != next_part ||
        share.kv_parts() == 0 || (is_last && next_part + share.kv_parts() != layout.parts_)) {
      return Error{Code::kUnavailable,
                   fmt::format("rank {} holds {} of {} KV parts from part {}, but its group must "
                               "hold each of {} once and has reached part {}",
                               rank, share.kv_parts(), share.total_kv_parts(),
                               share.first_kv_part(), layout.parts_, next_part)};
    }
    layout.spans_.push_back({rank, next_part, share.kv_parts()});
    next_part += share.kv_parts();
  }
  return layout;
}

Result<std::vector<KvSpan>> KvLayout::Cut(uint64_t total_bytes) const {
  if (total_bytes == 0 || total_bytes % parts_ != 0) {
    return Error{
        Code::kDataLoss,
        fmt::format("a KV of {} bytes does not divide into {} equal parts", total_bytes, parts_)};
  }
  std::vector<KvSpan> spans = spans_;
  for (KvSpan& span : spans) {
    span.offset *= total_bytes / parts_;
    span.size *= total_bytes / parts_;
  }
  return spans;
}

}  // namespace tandem::agent
