#pragma once

#include <cstdint>
#include <vector>

#include "agent/worker/split/model_shape.h"
#include "agent/worker/split/tensor_cut.h"
#include "common/result.h"

namespace tandem::worker::split {

// A group has tp ranks. They divide the experts into ep parts, and each expert tp / ep ways.
struct Layout {
  uint32_t tp = 1;
  uint32_t ep = 1;
};

// What one rank of a group holds of every layer.
struct RankShare {
  Range kv_heads;
  // The query heads that read those KV heads.
  Range heads;
  Range feed_forward;
  Range experts;
  // In the model's order. Only the root has the output head.
  std::vector<TensorCut> tensors;
};

// The share of the rank at `place`, which is below tp. Shares follow the order of the places, and
// where they are uneven the later ones are larger. A refusal is the same for every place.
Result<RankShare> PlanShare(const ModelShape& model, Layout layout, uint32_t place);

}  // namespace tandem::worker::split
