#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "agent/worker/split/tensor_cut.h"
#include "common/result.h"

// A LoRA adapter adds B·A to a weight. A has the weight's columns and B its rows, so a rank cuts
// them where it has cut the weight, and what it computes with them is its term of the same sum.
namespace tandem::worker::split {

// What an adapter must fit.
struct ModelTensors {
  std::vector<TensorShape> all;
  // False for one file of several, whose list lacks the others' tensors.
  bool is_complete = true;
  // This rank's. Empty if it has the whole model.
  std::vector<TensorCut> share;
  bool divides_experts = false;
};

// The weight that an adapter's tensor changes. Empty unless it is an A or a B.
std::string_view TargetOf(std::string_view adapter_tensor);

// The rank's cuts of the adapter's tensors, in their order. A refusal names the misfit.
Result<std::vector<TensorCut>> PlanAdapter(std::span<const TensorShape> adapter,
                                           const ModelTensors& model);

}  // namespace tandem::worker::split
