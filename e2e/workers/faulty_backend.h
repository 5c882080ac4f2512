#pragma once

#include <memory>

#include "agent/worker/backend.h"
#include "e2e/workers/orders.h"

namespace tandem::faulty {

// The llama.cpp backend, always on the CPU, which looks for orders before it loads or computes.
Result<std::unique_ptr<worker::Backend>> LoadFaultyBackend(const OrderFolder& folder,
                                                           v1::LoadModel settings,
                                                           const worker::RankContext& rank);

}  // namespace tandem::faulty
