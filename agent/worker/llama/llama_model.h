#pragma once

#include <llama-cpp.h>

#include <optional>

#include "agent/worker/backend.h"
#include "agent/worker/split/adapter_plan.h"
#include "agent/worker/split/plan.h"

namespace tandem::worker {

// The weights that one rank holds.
struct LlamaModel {
  struct Split {
    split::ModelShape whole;
    split::RankShare share;
  };

  llama_model_ptr weights;
  // Absent only at tp 1, for a model that could not be split.
  std::optional<Split> split;
  std::string fingerprint;
  std::string architecture;
  split::ModelTensors tensors;
};

// Loads the rank's share onto `device`, or with null into host memory.
Result<LlamaModel> LoadLlamaModel(const v1::LoadModel& settings, const RankContext& rank,
                                  ggml_backend_dev_t device);

// Fails unless the file still has the weights that were loaded from it.
Status CheckIsUnchanged(const std::string& path, const LlamaModel& model);

}  // namespace tandem::worker
