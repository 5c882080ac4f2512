#pragma once

#include <memory>

#include "agent/engine/engine.h"
#include "agent/engine/options.h"

namespace tandem::agent {

// The one that the configuration names. The calling thread must last as long as the engine.
Result<std::unique_ptr<Engine>> MakeEngine(const EngineOptions& options);

}  // namespace tandem::agent
