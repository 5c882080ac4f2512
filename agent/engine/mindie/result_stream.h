#pragma once

#include "agent/engine/mindie/fleet.h"
#include "agent/engine/mindie/mailboxes.h"

namespace tandem::agent::mindie {

// The one /dresult connection that a decode server keeps. A second would cut off the first, so all
// routers' requests share the agent's.
struct ResultStream {
  Fleet& fleet;
  Mailboxes& mailboxes;
  size_t server;
  // A server whose results have been open, and then cannot be opened for this long, is blamed.
  Duration longest_outage;
  FaultHandler fail;
};

// Keeps it open, and delivers its records, until the fleet's session closes.
void FollowResultStream(const ResultStream& stream);

}  // namespace tandem::agent::mindie
