#pragma once

#include <memory>

#include "agent/engine/engine.h"
#include "agent/engine/options.h"

namespace tandem::agent {

// The calling thread must last as long as the engine.
Result<std::unique_ptr<Engine>> MakeNativeEngine(const EngineOptions& options);

}  // namespace tandem::agent
