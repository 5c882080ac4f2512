#pragma once

#include <prometheus/gauge.h>

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "agent/engine/engine.h"
#include "agent/engine/native/admission.h"

namespace tandem::agent {

class RankGroup;

struct LeasedKv {
  SequenceId sequence = 0;
  uint64_t bytes = 0;
  std::shared_ptr<RankGroup> group;
};

// The prompts whose KV prefill keeps until decode has pulled it. Any thread may use it.
class Leases {
 public:
  using Announce = std::function<Status(const std::string& lease)>;

  explicit Leases(prometheus::Gauge& count) : count_(count) {}

  // Opens a lease under an unguessable name, announces that, and returns when the lease is over:
  // settled, cancelled with `call`, or expired.
  Status Hold(const LeasedKv& kv, const Call& call, Duration timeout, const Announce& announce);

  [[nodiscard]] Result<LeasedKv> Find(const std::string& lease) const;

  // Ends the lease because its KV has been sent.
  void Settle(const std::string& lease);

 private:
  prometheus::Gauge& count_;
  mutable std::mutex mutex_;
  std::condition_variable settled_;
  std::map<std::string, LeasedKv> open_;
};

}  // namespace tandem::agent
