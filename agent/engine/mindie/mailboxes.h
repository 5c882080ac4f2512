#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "agent/engine/engine.h"
#include "agent/engine/mindie/records.h"

namespace tandem::agent::mindie {

// Keeps the decode servers' records until each request's leg takes them. A record may come before
// its hand-off does, and a slow client must not hold up the others of its server. Any thread may
// use it.
class Mailboxes {
 public:
  static constexpr size_t kMaxHeldBytes = 32 << 20;

  Mailboxes(size_t servers, uint32_t max_requests_of_server);

  // A server takes requests only while its results come in. Losing them fails those that it has,
  // since it sends a request's records only on the connection that it had at the hand-off.
  void Connect(size_t server);
  void Disconnect(size_t server, const Error& reason);
  [[nodiscard]] bool all_connected() const;

  // Places a request on the server that has the fewest, which this returns.
  Result<size_t> Open(const std::string& request_id);
  void Close(const std::string& request_id);

  // A record for a request that is not open is dropped.
  void Deliver(Record record);
  // For the request's own leg. The records come before any failure.
  Result<Record> Take(const std::string& request_id, const Call& call, Duration timeout);

 private:
  struct Box {
    size_t server = 0;
    std::deque<Record> records;
    size_t bytes = 0;
    std::optional<Error> failure;
    std::condition_variable changed;
  };

  struct ServerLoad {
    bool connected = false;
    uint32_t requests = 0;
  };

  // Needs `mutex_` held.
  void DropFullest();

  const uint32_t max_requests_of_server_;
  mutable std::mutex mutex_;
  std::vector<ServerLoad> servers_;
  // Where the search for the next server starts, so that equals take turns.
  size_t next_server_ = 0;
  // `held_bytes_` is the sum of the boxes'.
  std::map<std::string, Box> boxes_;
  size_t held_bytes_ = 0;
};

}  // namespace tandem::agent::mindie
