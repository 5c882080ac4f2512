#pragma once

#include <string>

#include "agent/health/health.h"
#include "proto/config.pb.h"

namespace tandem::agent {

struct AgentIdentity {
  std::string instance;
  // Tells this process's failures from those of the one before it in the pod.
  std::string run;
};

// The body of /status. The agent puts no text from any request into it.
std::string FormatStatus(const AgentIdentity& agent, const v1::AgentConfig& config,
                         const EngineHealth& health, bool draining);

}  // namespace tandem::agent
