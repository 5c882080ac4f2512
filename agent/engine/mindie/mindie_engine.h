#pragma once

#include <memory>

#include "agent/engine/engine.h"
#include "agent/engine/options.h"

namespace tandem::agent {

Result<std::unique_ptr<Engine>> MakeMindieEngine(const EngineOptions& options);

}  // namespace tandem::agent
