#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <thread>
#include <vector>

#include "agent/executor/local_ranks.h"
#include "common/host_port.h"
#include "proto/pods.grpc.pb.h"

namespace tandem::agent {

// Carries the exchange between pods. Each link with only one end in this pod gets a gRPC stream to
// the other's, opened from the member's side, and ring messages pass through it unread.
class Relays {
 public:
  using ServerStream = grpc::ServerReaderWriter<v1::RelayFrame, v1::RelayFrame>;

  Relays(const Topology& topology, uint32_t pod)
      : topology_(topology), own_ranks_(topology.Pod(pod)) {}

  // These two are for one thread. Open relays a group's links, and dials for those whose root is
  // elsewhere. Close ends their streams, and must come before the listener goes.
  void Open(const v1::GroupOrder& order, LocalRanks::Links links, RankListener& listener);
  void Close(uint64_t epoch);

  // Serves one Relay call, on its thread.
  Status Accept(grpc::ServerContext& context, ServerStream& stream);

 private:
  // An epoch's links. The threads that relay them share it.
  struct Bundle {
    LocalRanks::Links links;
    std::stop_source closing;
    // A ring has one reader and one writer, so each link is relayed once. Guarded by `mutex_`.
    std::set<uint32_t> claimed;
  };

  Result<std::shared_ptr<Bundle>> Claim(const v1::RelayOpening& opening,
                                        const grpc::ServerContext& context);

  const Topology topology_;
  const RankRange own_ranks_;

  std::mutex mutex_;
  std::condition_variable opened_;
  // Both by epoch. The dialers belong to the thread that opens and closes.
  std::map<uint64_t, std::shared_ptr<Bundle>> bundles_;
  std::map<uint64_t, std::vector<std::jthread>> dialers_;
};

}  // namespace tandem::agent
