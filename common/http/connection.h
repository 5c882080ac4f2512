#pragma once

#include <atomic>
#include <map>
#include <memory>

#include "common/http/server.h"
#include "common/http/transport.h"

namespace tandem::http {

// Coroutines can outlive the Server, until the loop itself is destroyed, so they share this.
struct ServerState {
  ServerOptions options;
  std::atomic<size_t> connections = 0;
  std::atomic<TimePoint> last_activity;
  std::atomic<size_t> active_requests = 0;
  std::atomic<bool> keeps_alive = true;

  // The rest is for the loop's thread.
  // Of the requests that are being read or answered.
  size_t body_bytes = 0;
  uint64_t connections_ever = 0;
  // With `drops_oldest`: the open connections, by their number.
  std::map<uint64_t, Transport::Socket*> places;
};

// Serves one client until either side is done. It counts as a connection from this call on.
Task<void> ServeConnection(Transport::Socket socket, std::shared_ptr<ServerState> server);

}  // namespace tandem::http
