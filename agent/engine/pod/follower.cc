#include "agent/engine/pod/follower.h"

#include <fmt/core.h>

#include <thread>

#include "agent/engine/pod/dismissal.h"
#include "agent/engine/pod/introduction.h"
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
  Follower(const EngineOptions& options, const LocalPodMaker& make_pod)
      : config_(options.config),
        pod_(options.pod),
        link_(config_, pod_.leader),
        ranks_(make_pod(link_)),
        service_(nullptr, ranks_->relays()) {}

  ~Follower() override { Follower::Stop(); }

  std::vector<grpc::Service*> services() override { return {&service_}; }

  [[nodiscard]] Capacity capacity() const override { return {}; }

  void Start(uint16_t port) override {
    registration_.set_deployment(config_.deployment());
    registration_.set_instance(pod_.instance);
    registration_.set_config_hash(HashOf(config_));
    registration_.set_pod(pod_.index);
    registration_.set_port(port);
    FollowOnceIntroduced();
  }

  [[nodiscard]] EngineHealth Probe() const override {
    const LeaderLink::View view = link_.view();
    EngineHealth health{.standing = view.standing,
                        .ranks = ranks_->Describe(),
                        .drain_requested = view.ending.has_value(),
                        .serves_leader = view.stage == Stage::kJoined && !view.ending};
    if (view.stage == Stage::kSeeking) {
      health.waiting_for = {fmt::format("the leader at {}{}{}", pod_.leader.ToString(),
                                        view.obstacle.empty() ? "" : ": ", view.obstacle)};
    } else if (view.stage == Stage::kRegistered) {
      health.waiting_for = {"the leader's other followers"};
    }
    if (view.ending && !view.ending->failure().empty()) {
      health.fatal = FailureOfPod(*view.ending, Topology::Of(config_).Pod(pod_.index));
    }
    introduction_.Explain(health);
    return health;
  }

  void Supervise() override {
    FollowOnceIntroduced();
    ranks_->Supervise();
  }

  void Drain() override { link_.AskToDrain(); }

  void Stop() override {
    thread_ = {};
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
  void FollowOnceIntroduced() {
    if (introduction_.Advance(*ranks_, registration_)) {
      thread_ = std::jthread(
          [this](const std::stop_token& stop) { link_.Run(registration_, *ranks_, stop); });
    }
  }

  const v1::AgentConfig& config_;
  const PodIdentity pod_;
  LeaderLink link_;
  const std::unique_ptr<LocalPod> ranks_;
  PodService service_;
  Introduction introduction_;
  v1::Registration registration_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Engine> MakeFollower(const EngineOptions& options, const LocalPodMaker& make_pod) {
  return std::make_unique<Follower>(options, make_pod);
}

}  // namespace tandem::agent
