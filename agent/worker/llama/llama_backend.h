#pragma once

#include <memory>

#include "agent/worker/backend.h"

namespace tandem::worker {

// Loads a GGUF file with libllama. Once for each process.
Result<std::unique_ptr<Backend>> LoadLlamaBackend(const v1::LoadModel& settings,
                                                  const RankContext& rank);

}  // namespace tandem::worker
