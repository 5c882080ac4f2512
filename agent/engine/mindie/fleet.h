#pragma once

#include <deque>
#include <vector>

#include "agent/engine/external/closure.h"
#include "agent/engine/external/conduct.h"
#include "agent/engine/mindie/settings.h"
#include "agent/engine/mindie/stopper.h"

namespace tandem::agent::mindie {

// The servers that take an instance's requests, as the legs of one session share them.
struct Fleet {
  std::vector<Endpoint> servers;
  // By server.
  std::deque<Conduct> conducts;
  uint32_t max_requests_of_server = 0;
  Closure closure;
  Stopper stopper;
};

}  // namespace tandem::agent::mindie
