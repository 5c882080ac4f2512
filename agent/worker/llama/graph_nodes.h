#pragma once

#include <ggml.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

// All that we assume about the names and shapes in llama.cpp's graph.
namespace tandem::worker {

enum class NodeRole : uint8_t {
  kOther,
  // These three are one rank's term of a sum over the group.
  kAttentionOutput,
  kFeedForwardOutput,
  kExpertsOutput,
  kRouter,
  kExpertProduct,
  kOutputHead,
};

// By the name of a weight, how many of the applied adapters change it.
using AdapterCounts = std::map<std::string, uint32_t, std::less<>>;

// Each adapter adds its term to a product in a node of its own. The last of those has the role that
// the product would have had.
NodeRole RoleOf(const ggml_tensor& node, const AdapterCounts& adapters);

// Whether a product's matrix is the tensor of that name, in any layer.
bool UsesWeight(const ggml_tensor& product, std::string_view name);

// Whether the node is F32 rows of `width` values with no gaps.
bool HoldsRows(const ggml_tensor& node, uint64_t width);

// Copies such rows from wherever the node is, and resizes `values` to them.
Status ReadNode(const ggml_tensor& node, uint64_t width, std::vector<float>& values);

// For a graph that breaks the assumptions.
Error UnknownGraph(std::string_view detail);

}  // namespace tandem::worker
