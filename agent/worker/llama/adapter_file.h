#pragma once

#include <set>
#include <string>

#include "agent/worker/llama/llama_model.h"
#include "common/result.h"
#include "common/unique_fd.h"

namespace tandem::worker {

// A rank's share of a LoRA adapter, as a GGUF file in memory.
struct StagedAdapter {
  UniqueFd file;
  // Of the whole adapter.
  std::string fingerprint;
  // The model's tensors that the share changes. It may have none.
  std::set<std::string, std::less<>> targets;
};

// llama.cpp meets a file that does not fit the model with an assertion, some only once it computes.
// So it is given a copy in which everything has been checked.
Result<StagedAdapter> StageAdapter(const std::string& path, const LlamaModel& model);

}  // namespace tandem::worker
