#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <string>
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

  // The links and the listener must outlive this.
  Relays(const v1::AgentConfig& config, uint32_t pod, const LocalRanks::Links& links,
         RankListener& listener);
  Relays(const Relays&) = delete;
  Relays& operator=(const Relays&) = delete;
  ~Relays() { Stop(); }

  // Once. Accepts streams of this epoch, and opens ours to `pods`, which is by pod.
  void Start(const std::string& epoch, const std::vector<HostPort>& pods);

  // Serves one Relay call, on its thread.
  Status Accept(ServerStream& stream);

  // Closes the links, which releases the ranks that wait on them, and ends our own streams.
  void Stop();

 private:
  Status Dial(uint32_t member, const HostPort& address, const std::stop_token& stop);
  Status Claim(const v1::RelayOpening& opening);

  const Topology topology_;
  const RankRange own_ranks_;
  const Duration write_timeout_;
  const LocalRanks::Links& links_;
  RankListener& listener_;

  std::mutex mutex_;
  std::condition_variable started_;
  std::string epoch_;
  bool stopped_ = false;
  // A ring has one reader and one writer, so each link is relayed once.
  std::set<uint32_t> claimed_;
  std::vector<std::jthread> dialers_;
};

}  // namespace tandem::agent
