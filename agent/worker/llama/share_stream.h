#pragma once

#include <llama-cpp.h>

#include "agent/worker/llama/gguf_file.h"
#include "agent/worker/split/plan.h"
#include "common/result.h"

namespace tandem::worker {

// Loads a rank's share as a model of its own. llama.cpp reads it from a stream that looks like a
// GGUF file and fetches each byte from `file` on demand, so the weights are only ever stored where
// they are used.
Result<llama_model_ptr> LoadShare(const GgufFile& file, const split::ModelShape& model,
                                  const split::RankShare& share, llama_model_params parameters);

}  // namespace tandem::worker
