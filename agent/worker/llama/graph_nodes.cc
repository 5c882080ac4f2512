#include "agent/worker/llama/graph_nodes.h"

#include <fmt/core.h>
#include <ggml-backend.h>

#include <utility>

namespace tandem::worker {
namespace {

bool AddsAdapterTerm(const ggml_tensor& node) {
  if (node.op != GGML_OP_ADD || node.src[1]->op != GGML_OP_SCALE) {
    return false;
  }
  const ggml_tensor& term = *node.src[1]->src[0];
  return term.op == GGML_OP_MUL_MAT && UsesWeight(term, ".lora_b");
}

// The product that `node` is, with all its adapters' terms. Null if it is anything else.
const ggml_tensor* WholeProduct(const ggml_tensor& node, const AdapterCounts& adapters) {
  const ggml_tensor* product = &node;
  uint32_t terms = 0;
  for (; AddsAdapterTerm(*product); product = product->src[0]) {
    ++terms;
  }
  if (product->op != GGML_OP_MUL_MAT) {
    return nullptr;
  }
  const auto expected = adapters.find(std::string_view(ggml_get_name(product->src[0])));
  return terms == (expected == adapters.end() ? 0 : expected->second) ? product : nullptr;
}

}  // namespace

NodeRole RoleOf(const ggml_tensor& node, const AdapterCounts& adapters) {
  const std::string_view name = ggml_get_name(&node);
  if (name.starts_with("ffn_moe_out-")) {
    return NodeRole::kExpertsOutput;
  }
  if (node.op == GGML_OP_MUL_MAT_ID) {
    return NodeRole::kExpertProduct;
  }
  const ggml_tensor* product = WholeProduct(node, adapters);
  if (product == nullptr) {
    return NodeRole::kOther;
  }
  // A product's own name passes to the addition of its bias, if there is one.
  if (UsesWeight(*product, "attn_output.weight")) {
    return NodeRole::kAttentionOutput;
  }
  if (UsesWeight(*product, "ffn_down.weight")) {
    return NodeRole::kFeedForwardOutput;
  }
  if (UsesWeight(*product, "ffn_gate_inp.weight")) {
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
