#pragma once

#include <string>

#include "agent/engine/engine.h"
#include "proto/config.pb.h"

namespace tandem::agent {

// kDraining lasts from SIGTERM until the last leg has ended.
enum class AgentState { kLoading, kReady, kDraining, kFailed };

// The body of /status. It holds no text from any request.
std::string FormatStatus(const std::string& instance, const v1::AgentConfig& config,
                         AgentState state, const EngineHealth& health);

}  // namespace tandem::agent
