#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "agent/executor/pod_host.h"
#include "agent/executor/stillness.h"
#include "agent/health/health.h"
#include "agent/rpc/pod_stream.h"
#include "agent/rpc/release_gate.h"
#include "common/host_port.h"
#include "proto/pods.grpc.pb.h"

namespace tandem::agent {

// The leader's side of its followers, and so the way to their ranks. They may come and go at any
// time. Any thread may use it.
class Followers {
 public:
  using Stream = grpc::ServerReaderWriter<v1::LeaderMessage, v1::FollowerMessage>;

  class Listener : public PodListener {
   public:
    // Before the pod is given any order.
    virtual void OnPodJoining(const v1::Registration& registration) = 0;
    // Its ranks count as gone. The fault blames them all.
    virtual void OnPodLost(uint32_t pod, const v1::Fault& fault) = 0;
  };

  // The configuration and the listener must outlive this.
  Followers(const v1::AgentConfig& config, std::string instance, Listener& listener);

  // Serves one Follow call, on its thread.
  Status Serve(grpc::ServerContext& context, Stream& stream);

  // Waits up to the startup timeout for the pods of these ranks; at first, for all the pods.
  Status AwaitPods(RankRange ranks, const std::stop_token& stop);

  // Fills in the root's address. False if the pod is not there.
  [[nodiscard]] bool Order(uint32_t pod, v1::GroupOrder order);
  // As PodHost::Send, to ranks of one pod.
  Status Send(uint64_t epoch, RankRange ranks, const v1::RankRequest& request, TimePoint deadline);

  // Passes the standing on, and drops those that are silent. It needs several calls a second.
  void Supervise(v1::Standing standing);

  // For a pod that a rank cannot reach: if it has also gone quiet here, that is why.
  void DropIfQuiet(uint32_t pod);

  // Says why the instance ends, and waits a moment for the followers to hear it.
  void Dismiss(const v1::Dismissal& dismissal);

  // Adds the pods that are missing, and whether one has asked for a drain.
  void Describe(EngineHealth& health) const;

 private:
  struct Follower {
    uint32_t pod;
    HostPort address;
    grpc::ServerContext& context;
    StreamWriter<v1::LeaderMessage> writer;
    std::atomic<uint64_t> messages = 0;
    // Guarded by `mutex_`.
    Stillness silence;
    Duration silent_for = Duration::zero();
    std::optional<v1::Standing> standing_told;
    std::string why_dropped;
  };

  [[nodiscard]] Status CheckIdentity(const v1::Registration& registration);
  Status Register(Follower& follower, const v1::Registration& registration);
  void Unregister(const Follower& follower, std::string_view reason);
  Status Handle(uint32_t pod, v1::FollowerMessage& message);

  // These need `mutex_` held.
  [[nodiscard]] std::vector<uint32_t> MissingPods(RankRange ranks) const;
  void TellStanding();
  static void Tell(Follower& follower, const v1::LeaderMessage& message);
  static void Drop(Follower& follower, std::string reason);

  const v1::AgentConfig& config_;
  const Topology topology_;
  const std::string instance_;
  Listener& listener_;
  ReleaseGate gate_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  // By pod. Each lives on its call's thread, which removes it here first.
  std::map<uint32_t, Follower*> followers_;
  // Whether all have been there at once. Until then one that leaves is no loss.
  bool gathered_;
  v1::Standing standing_ = v1::STANDING_LOADING;
  bool dismissed_ = false;
  bool drain_requested_ = false;
};

}  // namespace tandem::agent
