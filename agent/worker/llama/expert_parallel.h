#pragma once

#include <vector>

#include "agent/exchange/exchange.h"
#include "agent/worker/llama/local_experts.h"
#include "agent/worker/split/plan.h"
#include "agent/worker/split/routing.h"

namespace tandem::worker {

// The expert layers of a rank that holds only some of the experts. For each layer it is given, in
// this order, the router's node, the nodes of the three products, and the layer's output.
class ExpertParallel {
 public:
  ExpertParallel(exchange::Exchange& exchange, const split::ModelShape& model,
                 const split::RankShare& share, LocalExperts experts);

  // Gathers every rank's scores, and routes. The node has been computed.
  Status Route(const ggml_tensor& router);

  // Keeps the node's weights. The node itself need not be computed.
  void NoteProduct(const ggml_tensor& product);

  // Fills the node with the sum over all ranks' experts.
  Status Finish(ggml_tensor& output);

 private:
  exchange::Exchange& exchange_;
  uint32_t width_;
  uint32_t all_experts_;
  split::Range own_experts_;
  // Ranks that divide an expert's width have the same scores for it, and only the first gives them.
  bool gives_scores_;
  split::Routing routing_;
  LocalExperts experts_;
  ExpertWeights weights_;
  // A row for each token. They keep the capacity of the largest pass.
  std::vector<float> inputs_;
  std::vector<float> own_scores_;
  std::vector<float> scores_;
  std::vector<float> outputs_;
};

}  // namespace tandem::worker
