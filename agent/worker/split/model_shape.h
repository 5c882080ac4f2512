#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace tandem::worker::split {

struct Range {
  uint64_t first = 0;
  uint64_t count = 0;

  [[nodiscard]] uint64_t end() const { return first + count; }
  bool operator==(const Range&) const = default;
};

struct TensorShape {
  // As in GGUF, such as "blk.0.attn_q.weight".
  std::string name;
  // Columns, rows and experts.
  std::array<uint64_t, 3> size = {1, 1, 1};
  // A row is stored in blocks of columns, which cannot be cut.
  uint64_t block_columns = 1;
  uint64_t block_bytes = 4;
};

// A llama-family model whose layers are all alike.
struct ModelShape {
  uint32_t width = 0;
  uint32_t layers = 0;
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
  // The columns of the feed-forward network, or of each expert.
  uint32_t feed_forward = 0;
  // Both zero in a dense model.
  uint32_t experts = 0;
  uint32_t experts_used = 0;
  std::vector<TensorShape> tensors;
};

}  // namespace tandem::worker::split
