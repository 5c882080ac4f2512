#pragma once

#include "agent/executor/topology.h"
#include "common/clock.h"
#include "common/result.h"
#include "proto/pods.pb.h"

namespace tandem::agent {

// Hears from a pod about its ranks, on any thread. It must not block.
class PodListener {
 public:
  virtual ~PodListener() = default;

  // It may take the reply's content.
  virtual void OnReply(uint64_t epoch, uint32_t rank, v1::RankReply& reply) = 0;
  virtual void OnNews(uint32_t pod, const v1::PodNews& news) = 0;
};

// A pod's ranks through all their epochs. Any thread may use it, and nothing blocks.
class PodHost {
 public:
  virtual ~PodHost() = default;

  virtual void Order(const v1::GroupOrder& order) = 0;

  // As RankHost::Send, to ranks of one group. A request for an epoch that has ended is dropped.
  virtual Status Send(uint64_t epoch, RankRange ranks, v1::RankRequest& request,
                      TimePoint deadline) = 0;
};

}  // namespace tandem::agent
