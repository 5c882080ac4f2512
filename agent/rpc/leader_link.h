#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "agent/executor/pod_host.h"
#include "agent/rpc/pod_stream.h"
#include "common/host_port.h"
#include "proto/pods.grpc.pb.h"

namespace tandem::agent {

// A follower's side of its leader: passes orders and calls down to the pod's ranks, and what they
// say up. Any thread may use it.
class LeaderLink final : public PodListener {
 public:
  // kJoined is from when all the pods have been there.
  enum class Stage { kSeeking, kRegistered, kJoined };

  struct View {
    Stage stage = Stage::kSeeking;
    v1::Standing standing = v1::STANDING_LOADING;
    // While seeking: why the last try failed.
    std::string obstacle;
    // Set once, when this pod's part is over.
    std::optional<v1::Dismissal> ending;
  };

  // The configuration must outlive this.
  LeaderLink(const v1::AgentConfig& config, HostPort leader);

  // Follows the leader until there is an ending. Whenever the leader goes, this stops the ranks and
  // seeks it again, at any address, up to the startup timeout.
  void Run(const v1::Registration& registration, PodHost& ranks, const std::stop_token& stop);

  void AskToDrain();

  [[nodiscard]] View view() const;

  void OnReply(uint64_t epoch, uint32_t rank, v1::RankReply& reply) override;
  void OnNews(uint32_t pod, const v1::PodNews& news) override;

 private:
  struct Attempt {
    const v1::Registration& registration;
    PodHost& ranks;
    const std::stop_token& stop;
    HostPort address;
  };

  Error TryEachAddress(Attempt attempt);
  Error Follow(const Attempt& attempt, const std::shared_ptr<grpc::Channel>& channel);
  Status Handle(const Attempt& attempt, v1::LeaderMessage& message);
  Status Obey(const Attempt& attempt, v1::GroupOrder& order) const;
  Status Forward(const Attempt& attempt, v1::RankCall& call);
  void StopRanks(uint32_t pod, PodHost& ranks) const;
  void SeekAgain(const std::string& obstacle);
  void Fail(const std::string& reason);
  void Post(v1::FollowerMessage message);

  const v1::AgentConfig& config_;
  const Topology topology_;
  const HostPort leader_;
  // Run's own: by address, the channels that the last round could not connect.
  std::map<std::string, std::shared_ptr<grpc::Channel>> unconnected_;

  mutable std::mutex mutex_;
  View view_;
  // Both while there is a call.
  grpc::ClientContext* context_ = nullptr;
  std::optional<StreamWriter<v1::FollowerMessage>> writer_;
};

}  // namespace tandem::agent
