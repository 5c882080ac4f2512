#pragma once

#include <array>
#include <cstdint>

#include "agent/worker/split/model_shape.h"

namespace tandem::worker::split {

// The box of a tensor that one rank holds. Its columns are whole blocks.
struct TensorCut {
  TensorShape whole;
  std::array<Range, 3> kept;

  [[nodiscard]] uint64_t bytes() const;

  // Where byte `offset` of the box lies in the whole tensor, and how many of the box's bytes follow
  // there without a gap. `offset` is below bytes().
  [[nodiscard]] Range Locate(uint64_t offset) const;
};

}  // namespace tandem::worker::split
