#include "agent/worker/llama/graph_nodes.h"

#include <fmt/core.h>
#include <ggml-backend.h>

#include <utility>

namespace tandem::worker {

NodeRole RoleOf(const ggml_tensor& node) {
  const std::string_view name = ggml_get_name(&node);
  if (name.starts_with("ffn_moe_out-")) {
    return NodeRole::kExpertsOutput;
  }
  if (node.op == GGML_OP_MUL_MAT_ID) {
    return NodeRole::kExpertProduct;
  }
  if (node.op != GGML_OP_MUL_MAT) {
    return NodeRole::kOther;
  }
  // A product's own name passes to the addition of its bias, if there is one.
  if (UsesWeight(node, "attn_output.weight")) {
    return NodeRole::kAttentionOutput;
  }
  if (UsesWeight(node, "ffn_down.weight")) {
    return NodeRole::kFeedForwardOutput;
  }
  if (UsesWeight(node, "ffn_gate_inp.weight")) {
    return NodeRole::kRouter;
  }
  return name == "result_output" ? NodeRole::kOutputHead : NodeRole::kOther;
}

bool UsesWeight(const ggml_tensor& product, std::string_view name) {
  return std::string_view(ggml_get_name(product.src[0])).ends_with(name);
}

bool HoldsRows(const ggml_tensor& node, uint64_t width) {
  return node.type == GGML_TYPE_F32 && std::cmp_equal(node.ne[0], width) &&
         ggml_is_contiguous(&node);
}

Status ReadNode(const ggml_tensor& node, uint64_t width, std::vector<float>& values) {
  if (!HoldsRows(node, width)) {
    return UnknownGraph(fmt::format("{} is not rows of {} floats", ggml_get_name(&node), width));
  }
  values.resize(ggml_nelements(&node));
  ggml_backend_tensor_get(&node, values.data(), 0, ggml_nbytes(&node));
  return {};
}

Error UnknownGraph(std::string_view detail) {
  return {Code::kFailedPrecondition,
          fmt::format("the linked llama.cpp builds a graph that cannot be split: {}; use the "
                      "pinned llama.cpp, or set tp to 1",
                      detail)};
}

}  // namespace tandem::worker
