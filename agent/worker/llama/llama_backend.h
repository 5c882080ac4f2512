#pragma once

#include <memory>

#include "agent/worker/backend.h"

namespace tandem::worker {

// Loads a rank's share of a GGUF file with libllama.
Result<std::unique_ptr<Backend>> LoadLlamaBackend(const v1::LoadModel& settings,
                                                  const RankContext& rank);

}  // namespace tandem::worker
