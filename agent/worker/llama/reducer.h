#pragma once

#include <ggml.h>

#include <memory>
#include <optional>
#include <vector>

#include "agent/exchange/exchange.h"
#include "agent/worker/llama/expert_parallel.h"
#include "agent/worker/llama/graph_nodes.h"
#include "agent/worker/split/model_shape.h"

namespace tandem::worker {

// Makes a rank's share compute the whole model. llama.cpp shows it each node of a pass, and it
// replaces those that are only this rank's term with the group's sum.
class Reducer {
 public:
  // `experts` is null if the rank has a part of every expert, or the model has none.
  Reducer(exchange::Exchange& exchange, const split::ModelShape& model,
          std::unique_ptr<ExpertParallel> experts);

  // For llama_context_params.cb_eval, with a Reducer as the user data.
  static bool OnNode(ggml_tensor* node, bool before_computing, void* reducer);

  // For the passes from now on.
  void ExpectAdapters(AdapterCounts adapters) { adapters_ = std::move(adapters); }

  // To be called after each llama_decode, which makes one pass or several. Gives the error that
  // ended them, or one if they did not have all the nodes that must be summed.
  Status Finish(bool decoded);

 private:
  // Whether to stop after the node, and call Handle.
  bool Wants(ggml_tensor& node);
  void Handle(ggml_tensor& node);
  Status Reduce(ggml_tensor& node);
  Status Sum(std::string_view name, ggml_tensor& node);

  exchange::Exchange& exchange_;
  uint32_t width_;
  uint64_t reductions_per_pass_;
  std::unique_ptr<ExpertParallel> experts_;
  AdapterCounts adapters_;
  // Keeps the capacity of the largest pass.
  std::vector<float> values_;

  // Since the last Finish.
  uint64_t passes_ = 0;
  uint64_t reductions_ = 0;
  std::optional<Error> failure_;
  // After a failure, what the node between Wants and Handle had before.
  int32_t saved_flags_ = 0;
};

}  // namespace tandem::worker
