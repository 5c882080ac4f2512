#pragma once

#include <memory>

#include "agent/worker/backend.h"

namespace tandem::worker {

// Loads a GGUF file with libllama, and proves that it computes. Once for each process.
Result<std::unique_ptr<Backend>> LoadLlamaBackend(const v1::LoadModel& settings,
                                                  const LoadProgress& report);

}  // namespace tandem::worker
