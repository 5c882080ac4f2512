#pragma once

#include <memory>
#include <vector>

#include "agent/engine/external/driver.h"
#include "agent/engine/mindie/settings.h"

namespace tandem::agent::mindie {

// The references must outlive the session.
struct SessionOptions {
  const v1::AgentConfig& config;
  const Settings& settings;
  v1::Roster roster;
  // In the order of their ranks.
  std::vector<Endpoint> servers;
  std::vector<HostPort> peer_names;
  // Tells the peers. It is called when the session opens, and with no roster when it closes.
  std::function<void(const v1::Offer&)> publish;
  FaultHandler fail;
};

// A server loads its model only once it has a peer, so the session serves from its first link on.
std::shared_ptr<Session> OpenSession(const SessionOptions& options);

}  // namespace tandem::agent::mindie
