#pragma once

#include "agent/executor/topology.h"
#include "common/clock.h"
#include "common/result.h"
#include "proto/rank.pb.h"

namespace tandem::agent {

// Hears from ranks, on any thread. It must not block.
class RankListener {
 public:
  virtual ~RankListener() = default;

  // It may take the reply's content.
  virtual void OnReply(uint32_t rank, v1::RankReply& reply) = 0;

  // The fault lists the lost ranks, and its message names them.
  virtual void OnFault(const v1::Fault& fault) = 0;
};

// A way to some of an instance's ranks: child processes, or other pods.
class RankHost {
 public:
  virtual ~RankHost() = default;

  // Never blocks, and any thread may call it. One thread's requests on one channel stay in order.
  // It sets the request's deadline. kResourceExhausted if too much is already waiting to go.
  virtual Status Send(RankRange ranks, v1::RankRequest& request, TimePoint deadline) = 0;
};

inline v1::Fault MakeFault(v1::Fault::Cause cause, std::span<const uint32_t> ranks,
                           std::string message) {
  v1::Fault fault;
  fault.set_cause(cause);
  fault.mutable_ranks()->Add(ranks.begin(), ranks.end());
  fault.set_message(std::move(message));
  return fault;
}

}  // namespace tandem::agent
