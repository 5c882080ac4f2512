#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "agent/executor/rank_host.h"
#include "agent/rpc/pod_stream.h"
#include "common/host_port.h"
#include "proto/pods.grpc.pb.h"

namespace tandem::agent {

// The leader's side of its followers, and so the way to their ranks. Any thread may use it.
//
// Followers come and go in any order until all are there. From then on, one that goes is a fault.
class Followers final : public RankHost {
 public:
  using Stream = grpc::ServerReaderWriter<v1::LeaderMessage, v1::FollowerMessage>;

  struct View {
    std::vector<uint32_t> missing_pods;
    // By rank.
    std::map<uint32_t, pid_t> pids;
    float load_progress = 1;
    bool drain_requested = false;
  };

  // The configuration and the listener must outlive this.
  Followers(const v1::AgentConfig& config, std::string instance, RankListener& listener);

  // Serves one Follow call, on its thread.
  Status Serve(grpc::ServerContext& context, Stream& stream);

  // Waits for all to register, and sends them the rank table. Gives its epoch.
  Result<std::string> Gather(Duration timeout);

  Status Send(RankRange ranks, v1::RankRequest& request, TimePoint deadline) override;

  void AnnounceServing();

  // Says why the instance ends, and waits a moment for the followers to hear it.
  void Dismiss(const v1::Dismissal& dismissal);

  [[nodiscard]] View view() const;

 private:
  struct Follower {
    v1::Registration registration;
    HostPort address;
    StreamWriter<v1::LeaderMessage> writer;
    float load_progress = 0;
  };

  [[nodiscard]] Status CheckIdentity(const v1::Registration& registration) const;
  Status Register(Follower& follower);
  void Unregister(const Follower& follower, std::string_view reason);
  Status Handle(Follower& follower, v1::FollowerMessage& message);

  // These need `mutex_` held.
  [[nodiscard]] std::vector<uint32_t> MissingPods() const;
  void Broadcast(const v1::LeaderMessage& message);

  const v1::AgentConfig& config_;
  const Topology topology_;
  const std::string instance_;
  RankListener& listener_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  // By pod. Each lives on its call's thread, which removes it here first.
  std::map<uint32_t, Follower*> followers_;
  bool gathered_ = false;
  bool dismissed_ = false;
  bool drain_requested_ = false;
};

}  // namespace tandem::agent
