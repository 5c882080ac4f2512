#pragma once

#include <vector>

#include "common/host_port.h"
#include "proto/instance.pb.h"
#include "router/instances/table.h"

namespace tandem::router {

class CompletionQueue;

struct DiscoveryOptions {
  // Each name stands for all the addresses that it resolves to.
  std::vector<HostPort> targets;
  v1::Caller caller;
};

// Keeps the table current from the queue's event loop: resolves the targets every second, and
// follows each agent's Watch stream. It needs neither the operator nor the API server.
void StartDiscovery(CompletionQueue& queue, InstanceTable& table, DiscoveryOptions options);

}  // namespace tandem::router
