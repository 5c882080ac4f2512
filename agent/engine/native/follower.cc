#include "agent/engine/native/follower.h"

#include <fmt/core.h>

#include <thread>

#include "agent/engine/native/dismissal.h"
#include "agent/engine/native/pod_ranks.h"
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
  Follower(const NativeOptions& options, std::vector<Placement> placements)
      : config_(options.config),
        pod_(options.pod),
        link_(config_, pod_.leader),
        ranks_(config_.native(), pod_.index, std::move(placements), link_, options.wake),
        service_(nullptr, ranks_.relays()) {}

  ~Follower() override { Follower::Stop(); }

  grpc::Service* pod_service() override { return &service_; }

  void Start(uint16_t port) override {
    v1::Registration registration;
    registration.set_deployment(config_.deployment());
    registration.set_instance(pod_.instance);
    registration.set_config_hash(HashOf(config_));
    registration.set_pod(pod_.index);
    registration.set_port(port);
    for (const std::string& device : ranks_.devices()) {
      registration.add_devices(device);
    }
    thread_ = std::jthread([this, registration](const std::stop_token& stop) {
      link_.Run(registration, ranks_, stop);
    });
  }

  [[nodiscard]] EngineHealth Probe() const override {
    const LeaderLink::View view = link_.view();
    EngineHealth health{.standing = view.standing,
                        .ranks = ranks_.Describe(),
                        .drain_requested = view.ending.has_value(),
                        .serves_leader = view.stage == Stage::kJoined && !view.ending};
    if (view.stage == Stage::kSeeking) {
      health.waiting_for = {fmt::format("the leader at {}{}{}", pod_.leader.ToString(),
                                        view.obstacle.empty() ? "" : ": ", view.obstacle)};
    } else if (view.stage == Stage::kRegistered) {
      health.waiting_for = {"the leader's other followers"};
    }
    if (view.ending && !view.ending->failure().empty()) {
      health.fatal = FailureOfPod(*view.ending, Topology::Of(config_.native()).Pod(pod_.index));
    }
    return health;
  }

  void Supervise() override { ranks_.Supervise(); }

  void Drain() override { link_.AskToDrain(); }

  void Stop() override {
    thread_ = {};
    ranks_.Stop();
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
  LeaderLink link_;
  PodRanks ranks_;
  PodService service_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Engine> MakeFollower(const NativeOptions& options,
                                     std::vector<Placement> placements) {
  return std::make_unique<Follower>(options, std::move(placements));
}

}  // namespace tandem::agent
