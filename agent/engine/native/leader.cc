#include "agent/engine/native/leader.h"

#include <fmt/core.h>

#include <mutex>
#include <thread>

#include "agent/engine/native/legs.h"
#include "agent/engine/native/rank_commands.h"
#include "agent/engine/native/rank_health.h"
#include "agent/executor/local_ranks.h"
#include "agent/rpc/pod_service.h"

namespace tandem::agent {
namespace {

class Leader final : public Engine {
 public:
  Leader(const v1::AgentConfig& config, const std::string& instance,
         std::unique_ptr<Executor> executor, std::unique_ptr<LocalRanks> ranks,
         prometheus::Registry& registry)
      : config_(config),
        topology_(Topology::Of(config.native())),
        metrics_(NativeMetrics::Register(registry, topology_)),
        executor_(std::move(executor)),
        ranks_(std::move(ranks)),
        followers_(config, instance, *executor_),
        relays_(config, 0, ranks_->open_links(), *executor_),
        service_(&followers_, relays_) {
    const RankRange own = topology_.Pod(0);
    executor_->Attach(own, *ranks_);
    executor_->Attach({own.end(), topology_.all().count - own.count}, followers_);
  }

  ~Leader() override { Leader::Stop(); }

  grpc::Service* pod_service() override { return &service_; }

  void Start(uint16_t /*port*/) override {
    thread_ = std::jthread([this] { Run(); });
  }

  [[nodiscard]] EngineHealth Probe() const override {
    const Followers::View followers = followers_.view();
    EngineHealth health{.load_progress = std::min(ranks_->load_progress(), followers.load_progress),
                        .drain_requested = followers.drain_requested};
    for (const uint32_t pod : followers.missing_pods) {
      health.waiting_for.push_back(fmt::format("pod {}", pod));
    }
    std::map<uint32_t, pid_t> pids = followers.pids;
    for (uint32_t rank = 0; const pid_t pid : ranks_->pids()) {
      pids[rank++] = pid;
    }
    const std::lock_guard lock(mutex_);
    health.loaded = legs_ != nullptr;
    if (failure_) {
      health.failure = FailureOfPod(*failure_, topology_.Pod(0));
    }
    for (const uint32_t rank : topology_.all().List()) {
      RankHealth& entry = health.ranks.emplace_back(Locate(topology_, rank, pids[rank]));
      if (health.loaded) {
        entry.device = shares_[rank].device();
        entry.weight_bytes = shares_[rank].weight_bytes();
      }
    }
    return health;
  }

  void Supervise() override {
    ranks_->Supervise();
    if (const std::optional<v1::Fault> fault = executor_->first_fault()) {
      Fail({Code::kUnavailable, fault->message()});
    }
  }

  void Drain() override {}

  void Stop() override {
    std::unique_lock lock(mutex_);
    if (std::exchange(stopped_, true)) {
      return;
    }
    NativeLegs* legs = legs_.get();
    const v1::Dismissal dismissal = failure_.value_or(v1::Dismissal());
    const Error reason{Code::kUnavailable,
                       failure_ ? failure_->failure() : "the instance is shutting down"};
    lock.unlock();

    if (legs != nullptr) {
      legs->Stop(reason);
    }
    executor_->Close(reason);
    if (legs != nullptr) {
      InterruptRanks(topology_.all(), *executor_);
    }
    followers_.Dismiss(dismissal);
    relays_.Stop();
    ranks_->Stop();
  }

  Status ServePrefill(const v1::PrefillRequest& request,
                      ReplyStream<v1::PrefillResult>& leg) override {
    TANDEM_ASSIGN_OR_RETURN(NativeLegs * legs, Legs());
    return legs->ServePrefill(request, leg);
  }

  Status ServeDecode(DecodeLeg& leg) override {
    TANDEM_ASSIGN_OR_RETURN(NativeLegs * legs, Legs());
    return legs->ServeDecode(leg);
  }

  Status ServeKv(const v1::PullKvRequest& request, ReplyStream<v1::KvChunk>& peer) override {
    TANDEM_ASSIGN_OR_RETURN(NativeLegs * legs, Legs());
    return legs->ServeKv(request, peer);
  }

 private:
  void Run() {
    const Result<NativeLegs*> legs = BringUp();
    if (!legs.ok()) {
      Fail(legs.error());
      return;
    }
    followers_.AnnounceServing();
    std::vector<std::jthread> loops;
    for (const auto& group : (*legs)->groups()) {
      loops.emplace_back([this, &group] { Fail(group->loop().Run()); });
    }
  }

  Result<NativeLegs*> BringUp() {
    TANDEM_ASSIGN_OR_RETURN(
        const std::string epoch,
        followers_.Gather(std::chrono::seconds(config_.startup_timeout_seconds())));
    // A root is its group's first rank, so the leader's ranks dial nobody.
    relays_.Start(epoch, {});
    const Loading loading = LoadRanks(config_, *executor_);
    if (!loading.shares.ok()) {
      Fail(loading.shares.error(), loading.failed_ranks);
    }
    TANDEM_ASSIGN_OR_RETURN(std::vector<v1::ModelShare> shares, loading.shares);
    TANDEM_ASSIGN_OR_RETURN(RankGroups groups, FormGroups(config_, *executor_, shares, metrics_));

    const std::lock_guard lock(mutex_);
    if (stopped_ || failure_) {
      return Error{Code::kUnavailable, "the instance ended while it loaded"};
    }
    shares_ = std::move(shares);
    legs_ = std::make_unique<NativeLegs>(config_, std::move(groups), metrics_);
    for (prometheus::Gauge* up : metrics_.rank_up) {
      up->Set(1);
    }
    return legs_.get();
  }

  Result<NativeLegs*> Legs() const {
    const std::lock_guard lock(mutex_);
    if (!legs_) {
      return Error{Code::kUnavailable, "the model is still loading"};
    }
    return legs_.get();
  }

  // Keeps the first failure. If a rank has been lost, that is it, and `error` follows from it.
  void Fail(const Error& error, const std::vector<uint32_t>& ranks = {}) {
    const std::optional<v1::Fault> fault = executor_->first_fault();
    const bool gathered = followers_.view().missing_pods.empty();
    const std::lock_guard lock(mutex_);
    if (failure_ || stopped_) {
      return;
    }
    const bool loading = gathered && !legs_;
    v1::Dismissal& failure = failure_.emplace();
    if (fault) {
      failure.set_failure(fault->message() +
                          (loading ? " while loading " + config_.model().path() : ""));
      // llama.cpp meets some kinds of corrupt file with an assertion or a bad access.
      failure.set_bad_model(loading && fault->crashed());
      *failure.mutable_ranks() = fault->ranks();
    } else {
      failure.set_failure(error.message);
      failure.set_bad_model(loading && error.code != Code::kUnavailable);
      failure.mutable_ranks()->Add(ranks.begin(), ranks.end());
    }
    for (const uint32_t rank : failure.ranks()) {
      metrics_.rank_up[rank]->Set(0);
    }
  }

  const v1::AgentConfig& config_;
  const Topology topology_;
  const NativeMetrics metrics_;
  const std::unique_ptr<Executor> executor_;
  const std::unique_ptr<LocalRanks> ranks_;
  Followers followers_;
  Relays relays_;
  PodService service_;

  mutable std::mutex mutex_;
  // These two are set once, when every rank has loaded.
  std::vector<v1::ModelShare> shares_;
  std::unique_ptr<NativeLegs> legs_;
  std::optional<v1::Dismissal> failure_;
  bool stopped_ = false;

  std::jthread thread_;
};

}  // namespace

Result<std::unique_ptr<Engine>> LaunchLeader(const v1::AgentConfig& config,
                                             const std::string& instance,
                                             prometheus::Registry& registry) {
  auto executor = std::make_unique<Executor>();
  TANDEM_ASSIGN_OR_RETURN(auto ranks, LocalRanks::Launch(config.native(), 0, *executor));
  return std::unique_ptr<Engine>(
      std::make_unique<Leader>(config, instance, std::move(executor), std::move(ranks), registry));
}

}  // namespace tandem::agent
