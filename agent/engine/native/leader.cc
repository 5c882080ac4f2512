#include "agent/engine/native/leader.h"

#include <fmt/core.h>

#include <mutex>
#include <thread>

#include "agent/engine/native/commander.h"
#include "agent/engine/native/group_keeper.h"
#include "agent/engine/pod/dismissal.h"
#include "agent/rpc/pod_service.h"

namespace tandem::agent {
namespace {

class Leader final : public NativeLeader {
 public:
  Leader(const EngineOptions& options, std::vector<Placement> placements)
      : topology_(Topology::Of(options.config.native())),
        wake_(options.wake),
        metrics_(NativeMetrics::Register(options.registry, topology_)),
        ledger_(topology_, options.registry, wake_),
        switchboard_(options.config, options.pod.instance, std::move(placements), ledger_, wake_),
        service_(&switchboard_.followers(), switchboard_.own_ranks().relays()),
        legs_(options.config, metrics_),
        commander_(topology_, groups_),
        leadership_{.config = options.config,
                    .metrics = metrics_,
                    .ledger = ledger_,
                    .switchboard = switchboard_,
                    .legs = legs_,
                    .groups = groups_,
                    .weights = weights_,
                    .wake = wake_,
                    .dismiss = std::bind_front(&Leader::Dismiss, this)} {}

  ~Leader() override { Leader::Stop(); }

  std::vector<grpc::Service*> services() override { return {&service_}; }

  [[nodiscard]] Capacity capacity() const override {
    return {.slots = topology_.groups * leadership_.config.native().max_batch_size()};
  }

  RankControl* control() override { return &commander_; }

  void Start(uint16_t /*port*/) override {
    for (uint32_t group = 0; group < topology_.groups; ++group) {
      keepers_.emplace_back(
          [this, group](const std::stop_token& stop) { KeepGroup(leadership_, group, stop); });
    }
  }

  [[nodiscard]] EngineHealth Probe() const override {
    EngineHealth health = ledger_.Describe();
    groups_.DescribeAdapters(health);
    health.commands = commander_.records();
    switchboard_.followers().Describe(health);
    const std::lock_guard lock(mutex_);
    if (dismissal_) {
      health.fatal = FailureOfPod(*dismissal_, topology_.Pod(0));
    }
    return health;
  }

  void Supervise() override {
    switchboard_.own_ranks().Supervise();
    switchboard_.followers().Supervise(ledger_.standing());
  }

  void Drain() override {}

  void Stop() override {
    std::unique_lock lock(mutex_);
    const v1::Dismissal dismissal = dismissal_.value_or(v1::Dismissal());
    lock.unlock();
    for (std::jthread& keeper : keepers_) {
      keeper.request_stop();
    }
    keepers_.clear();
    commander_.Stop();
    switchboard_.followers().Dismiss(dismissal);
    switchboard_.own_ranks().Stop();
  }

  Status ServePrefill(const v1::PrefillRequest& request,
                      ReplyStream<v1::PrefillResult>& leg) override {
    return legs_.ServePrefill(request, leg);
  }

  Status ServeDecode(DecodeLeg& leg) override { return legs_.ServeDecode(leg); }

  Status ServeKv(const v1::PullKvRequest& request, ReplyStream<v1::KvChunk>& peer) override {
    return legs_.ServeKv(request, peer);
  }

  Status ServeWhole(const v1::PrefillRequest& request,
                    ReplyStream<v1::PrefillResult>& call) override {
    return legs_.ServeWhole(request, call);
  }

  void Abandon(const std::string& reason) override {
    v1::Dismissal dismissal;
    dismissal.set_failure(reason);
    Dismiss(dismissal);
  }

 private:
  void Dismiss(const v1::Dismissal& dismissal) {
    const std::lock_guard lock(mutex_);
    dismissal_ = dismissal_.value_or(dismissal);
    wake_();
  }

  const Topology topology_;
  const std::function<void()> wake_;
  const NativeMetrics metrics_;
  Ledger ledger_;
  Switchboard switchboard_;
  PodService service_;
  NativeLegs legs_;
  ServingGroups groups_;
  Commander commander_;
  WeightsCheck weights_;
  const Leadership leadership_;

  mutable std::mutex mutex_;
  // The first reason why the instance cannot start.
  std::optional<v1::Dismissal> dismissal_;

  std::vector<std::jthread> keepers_;
};

}  // namespace

std::unique_ptr<NativeLeader> MakeLeader(const EngineOptions& options,
                                         std::vector<Placement> placements) {
  return std::make_unique<Leader>(options, std::move(placements));
}

}  // namespace tandem::agent
