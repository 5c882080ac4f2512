#pragma once

#include <mutex>
#include <vector>

#include "agent/engine/mindie/fleet.h"

namespace tandem::agent::mindie {

// Any thread may use it.
class PrefillLegs {
 public:
  explicit PrefillLegs(Fleet& fleet) : fleet_(fleet), loads_(fleet.servers.size()) {}

  Status Serve(const v1::VerbatimRequest& request, const v1::MindieDestination& destination,
               ReplyStream<v1::PrefillResult>& leg);

 private:
  Result<size_t> TakeServer();
  void GiveBack(size_t server);

  Fleet& fleet_;
  std::mutex mutex_;
  // By server: the requests that it has.
  std::vector<uint32_t> loads_;
};

}  // namespace tandem::agent::mindie
