#pragma once

#include <ggml-cpp.h>

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "agent/worker/backend.h"
#include "agent/worker/split/routing.h"
#include "common/result.h"

namespace tandem::worker {

// One layer's experts, as llama.cpp holds them.
struct ExpertWeights {
  ggml_tensor* gate = nullptr;
  ggml_tensor* up = nullptr;
  ggml_tensor* down = nullptr;
};

// Computes a rank's experts for just the tokens that picked them. llama.cpp's own graph cannot: it
// runs the same number of experts for every token.
class LocalExperts {
 public:
  // A null `device` is the CPU.
  static Result<LocalExperts> Make(ggml_backend_dev_t device, const RankContext& rank,
                                   uint32_t width);

  // Adds each pick's weighted result to its token's row of `outputs`, in the order of the picks.
  Status Run(const ExpertWeights& weights, std::span<const split::Pick> picks,
             std::span<const float> inputs, std::span<float> outputs);

 private:
  LocalExperts(const RankContext& rank, uint32_t width);

  // Replaces the first `count` of rows_ with what the same entries of experts_ make of them.
  Status Compute(const ExpertWeights& weights, size_t count);

  size_t width_;
  std::function<void()> note_progress_;
  std::function<void(std::string_view)> report_device_fault_;
  std::vector<float> rows_;
  std::vector<int32_t> experts_;
  std::vector<ggml_backend_ptr> backends_;
  ggml_backend_sched_ptr scheduler_;
  ggml_context_ptr graph_memory_;
};

}  // namespace tandem::worker
