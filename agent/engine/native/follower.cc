#include "agent/engine/native/follower.h"

#include <fmt/core.h>

#include <thread>

#include "agent/engine/native/rank_health.h"
#include "agent/executor/local_ranks.h"
#include "agent/rpc/leader_link.h"
#include "agent/rpc/pod_service.h"

namespace tandem::agent {
namespace {

using Stage = LeaderLink::Stage;

Error NotTheLeader() {
  return {Code::kFailedPrecondition, "this pod is a follower; requests go to its leader"};
}

class Follower final : public Engine {
 public:
  Follower(const v1::AgentConfig& config, PodIdentity pod, std::unique_ptr<LeaderLink> link,
           std::unique_ptr<LocalRanks> ranks)
      : config_(config),
        pod_(std::move(pod)),
        link_(std::move(link)),
        ranks_(std::move(ranks)),
        relays_(config, pod_.index, ranks_->open_links(), *link_),
        service_(nullptr, relays_) {}

  ~Follower() override { Follower::Stop(); }

  grpc::Service* pod_service() override { return &service_; }

  void Start(uint16_t port) override {
    v1::Registration registration;
    registration.set_deployment(config_.deployment());
    registration.set_instance(pod_.instance);
    registration.set_config_hash(HashOf(config_));
    registration.set_pod(pod_.index);
    registration.set_port(port);
    for (const pid_t pid : ranks_->pids()) {
      registration.add_pids(pid);
    }
    thread_ = std::jthread([this, registration](const std::stop_token& stop) {
      link_->Run(registration, *ranks_, relays_, stop);
    });
  }

  [[nodiscard]] EngineHealth Probe() const override {
    const LeaderLink::View view = link_->view();
    EngineHealth health{.loaded = view.stage == Stage::kServing,
                        .load_progress = ranks_->load_progress(),
                        .drain_requested = view.ending.has_value(),
                        .serves_leader = view.stage >= Stage::kJoined && !view.ending};
    const Topology topology = Topology::Of(config_.native());
    uint32_t rank = topology.Pod(pod_.index).first;
    for (const pid_t pid : ranks_->pids()) {
      health.ranks.push_back(Locate(topology, rank++, pid));
    }
    if (view.stage == Stage::kSeeking) {
      health.waiting_for = {fmt::format("the leader at {}{}{}", pod_.leader.ToString(),
                                        view.obstacle.empty() ? "" : ": ", view.obstacle)};
    } else if (view.stage == Stage::kRegistered) {
      health.waiting_for = {"the leader's other followers"};
    }
    if (view.ending && !view.ending->failure().empty()) {
      health.failure = FailureOfPod(*view.ending, topology.Pod(pod_.index));
    }
    return health;
  }

  void Supervise() override {
    ranks_->Supervise();
    const float progress = ranks_->load_progress();
    if (std::exchange(reported_progress_, progress) != progress) {
      link_->ReportProgress(progress);
    }
  }

  void Drain() override { link_->AskToDrain(); }

  void Stop() override {
    thread_ = {};
    relays_.Stop();
    ranks_->Stop();
  }

  Status ServePrefill(const v1::PrefillRequest& /*request*/,
                      ReplyStream<v1::PrefillResult>& /*leg*/) override {
    return NotTheLeader();
  }

  Status ServeDecode(DecodeLeg& /*leg*/) override { return NotTheLeader(); }

  Status ServeKv(const v1::PullKvRequest& /*request*/,
                 ReplyStream<v1::KvChunk>& /*peer*/) override {
    return NotTheLeader();
  }

 private:
  const v1::AgentConfig& config_;
  const PodIdentity pod_;
  const std::unique_ptr<LeaderLink> link_;
  const std::unique_ptr<LocalRanks> ranks_;
  Relays relays_;
  PodService service_;
  float reported_progress_ = 0;
  std::jthread thread_;
};

}  // namespace

Result<std::unique_ptr<Engine>> LaunchFollower(const v1::AgentConfig& config,
                                               const PodIdentity& pod) {
  auto link = std::make_unique<LeaderLink>(config, pod.leader);
  TANDEM_ASSIGN_OR_RETURN(auto ranks, LocalRanks::Launch(config.native(), pod.index, *link));
  return std::unique_ptr<Engine>(
      std::make_unique<Follower>(config, pod, std::move(link), std::move(ranks)));
}

}  // namespace tandem::agent
