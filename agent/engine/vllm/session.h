#pragma once

#include <memory>

#include "agent/engine/external/driver.h"
#include "agent/engine/vllm/check.h"

namespace tandem::agent::vllm {

struct SessionOptions {
  // The leader's server.
  HostPort address;
  RankRange ranks;
  uint32_t slots = 0;
  // It must outlive the session.
  RequestCount& in_flight;
  FaultHandler fail;
};

std::shared_ptr<Session> OpenSession(const SessionOptions& options);

}  // namespace tandem::agent::vllm
