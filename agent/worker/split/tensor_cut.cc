#include "agent/worker/split/tensor_cut.h"

namespace tandem::worker::split {
namespace {

uint64_t BytesOf(uint64_t columns, const TensorShape& tensor) {
  return columns / tensor.block_columns * tensor.block_bytes;
}

}  // namespace

uint64_t TensorCut::bytes() const {
  const auto& [columns, rows, experts] = kept;
  return BytesOf(columns.count, whole) * rows.count * experts.count;
}

Range TensorCut::Locate(uint64_t offset) const {
  const auto& [columns, rows, experts] = kept;
  const uint64_t row_bytes = BytesOf(columns.count, whole);
  const uint64_t in_row = offset % row_bytes;
  const uint64_t row = offset / row_bytes % rows.count;
  const uint64_t expert = offset / row_bytes / rows.count;
  const uint64_t whole_row = (experts.first + expert) * whole.size[1] + rows.first + row;
  const uint64_t adjacent_rows = columns.count == whole.size[0] ? rows.count - row : 1;
  return {.first = BytesOf(whole_row * whole.size[0] + columns.first, whole) + in_row,
          .count = adjacent_rows * row_bytes - in_row};
}

}  // namespace tandem::worker::split
