#pragma once

#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "agent/executor/rank_host.h"
#include "agent/rpc/pod_stream.h"
#include "agent/rpc/relays.h"
#include "common/host_port.h"
#include "proto/pods.grpc.pb.h"

namespace tandem::agent {

// A follower's side of its leader: passes calls down to the pod's ranks, and what they say up. Any
// thread may use it.
class LeaderLink final : public RankListener {
 public:
  enum class Stage { kSeeking, kRegistered, kJoined, kServing };

  struct View {
    Stage stage = Stage::kSeeking;
    // While seeking: why the last try failed.
    std::string obstacle;
    // Set once, when this pod's part is over.
    std::optional<v1::Dismissal> ending;
  };

  // The configuration must outlive this.
  LeaderLink(const v1::AgentConfig& config, HostPort leader);

  // Seeks the leader until the startup timeout, and follows it until there is an ending. Before the
  // rank table has come, the leader may go and come back at another address.
  void Run(const v1::Registration& registration, RankHost& ranks, Relays& relays,
           const std::stop_token& stop);

  void ReportProgress(float fraction);
  void AskToDrain();

  [[nodiscard]] View view() const;

  void OnReply(uint32_t rank, v1::RankReply& reply) override;
  void OnFault(const v1::Fault& fault) override;

 private:
  struct Attempt {
    const v1::Registration& registration;
    RankHost& ranks;
    Relays& relays;
    const std::stop_token& stop;
    HostPort address;
  };

  Error TryEachAddress(Attempt attempt);
  Error Follow(const Attempt& attempt);
  Status Handle(const Attempt& attempt, v1::LeaderMessage& message);
  Status Join(const Attempt& attempt, const v1::RankTable& table);
  Status Forward(const Attempt& attempt, v1::RankCall& call);
  void Enter(Stage stage);
  void Fail(const std::string& reason);
  void Post(v1::FollowerMessage message);

  const v1::AgentConfig& config_;
  const Topology topology_;
  const HostPort leader_;

  mutable std::mutex mutex_;
  View view_;
  // While there is a call.
  std::optional<StreamWriter<v1::FollowerMessage>> writer_;
};

}  // namespace tandem::agent
