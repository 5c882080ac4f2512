#include "agent/worker/llama/expert_parallel.h"

#include <algorithm>
#include <utility>

#include "agent/worker/llama/graph_nodes.h"

namespace tandem::worker {

ExpertParallel::ExpertParallel(exchange::Exchange& exchange, const split::ModelShape& model,
                               const split::RankShare& share, LocalExperts experts)
    : exchange_(exchange),
      width_(model.width),
      all_experts_(model.experts),
      own_experts_(share.experts),
      gives_scores_(share.feed_forward.first == 0),
      routing_(model.experts, model.experts_used, share.experts),
      experts_(std::move(experts)) {}

Status ExpertParallel::Route(const ggml_tensor& router) {
  TANDEM_RETURN_IF_ERROR(ReadNode(*router.src[1], width_, inputs_));
  TANDEM_RETURN_IF_ERROR(ReadNode(router, own_experts_.count, own_scores_));
  const size_t tokens = inputs_.size() / width_;
  scores_.assign(tokens * all_experts_, 0);
  for (size_t token = 0; gives_scores_ && token < tokens; ++token) {
    std::copy_n(&own_scores_[token * own_experts_.count], own_experts_.count,
                &scores_[token * all_experts_ + own_experts_.first]);
  }
  TANDEM_RETURN_IF_ERROR(
      exchange_.Sum({.name = "router", .width = all_experts_, .values = scores_}));
  routing_.Route(scores_);
  return {};
}

void ExpertParallel::NoteProduct(const ggml_tensor& product) {
  if (UsesWeight(product, "ffn_gate_exps.weight")) {
    weights_.gate = product.src[0];
  } else if (UsesWeight(product, "ffn_up_exps.weight")) {
    weights_.up = product.src[0];
  } else if (UsesWeight(product, "ffn_down_exps.weight")) {
    weights_.down = product.src[0];
  }
}

Status ExpertParallel::Finish(ggml_tensor& output) {
  const ExpertWeights weights = std::exchange(weights_, {});
  if (weights.gate == nullptr || weights.up == nullptr || weights.down == nullptr ||
      !HoldsRows(output, width_) || std::cmp_not_equal(ggml_nelements(&output), inputs_.size())) {
    return UnknownGraph("a layer's experts are not a router and gate, up and down products");
  }
  outputs_.assign(inputs_.size(), 0);
  TANDEM_RETURN_IF_ERROR(experts_.Run(weights, routing_.picks(), inputs_, outputs_));
  TANDEM_RETURN_IF_ERROR(exchange_.Sum(
      {.name = "experts", .width = width_, .values = outputs_, .rows = routing_.touched_tokens()}));
  ggml_backend_tensor_set(&output, outputs_.data(), 0, ggml_nbytes(&output));
  return {};
}

}  // namespace tandem::worker
