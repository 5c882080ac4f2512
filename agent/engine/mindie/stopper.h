#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>

#include "common/http/client.h"

namespace tandem::agent::mindie {

// Tells servers to stop the requests that nobody waits for: closing a connection stops nothing. Any
// thread may use it.
class Stopper {
 public:
  explicit Stopper(const std::string& model_name);

  // Never blocks. `server` must outlive Run.
  void Stop(const http::Target& server, const std::string& request_id);

  // Sends the stops, until `stop`.
  void Run(const std::stop_token& stop);

 private:
  struct Errand {
    const http::Target* server;
    std::string request_id;
  };

  const std::string path_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  // By when each is due.
  std::multimap<TimePoint, Errand> errands_;
};

}  // namespace tandem::agent::mindie
