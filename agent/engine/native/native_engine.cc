#include "agent/engine/native/native_engine.h"

#include <fmt/core.h>

#include <csignal>
#include <mutex>
#include <thread>

#include "agent/engine/native/execution_loop.h"
#include "agent/engine/native/legs.h"
#include "agent/executor/local_executor.h"

namespace tandem::agent {
namespace {

using Cause = EngineFailure::Cause;

SchedulerLimits LimitsOf(const v1::NativeConfig& native) {
  return {.slots = native.max_batch_size(),
          .max_batch_tokens = native.max_batch_tokens(),
          .max_queue_size = native.max_queue_size()};
}

v1::ControlRequest LoadRequest(const v1::AgentConfig& config) {
  v1::ControlRequest request;
  v1::LoadModel& load = *request.mutable_load_model();
  load.set_path(config.model().path());
  load.set_slots(config.native().max_batch_size());
  load.set_max_seq_len(config.max_seq_len());
  load.set_max_batch_tokens(config.native().max_batch_tokens());
  load.set_threads(config.native().threads());
  load.set_deterministic(config.native().deterministic());
  load.set_tokenizes(config.role() == v1::ROLE_PREFILL);
  return request;
}

// llama.cpp meets some kinds of corrupt file with an assertion or a bad access.
bool IsCrash(const ExitStatus& exit) {
  return exit.signal == SIGABRT || exit.signal == SIGSEGV || exit.signal == SIGBUS ||
         exit.signal == SIGFPE;
}

class NativeEngine final : public Engine {
 public:
  NativeEngine(v1::AgentConfig config, std::unique_ptr<LocalExecutor> executor,
               const NativeMetrics& metrics)
      : config_(std::move(config)),
        executor_(std::move(executor)),
        loop_(*executor_, LimitsOf(config_.native()), metrics),
        legs_(config_, *executor_, loop_, metrics) {}

  ~NativeEngine() override { NativeEngine::Stop(); }

  void Start() {
    thread_ = std::jthread([this] { Fail(LoadAndRun()); });
  }

  [[nodiscard]] EngineHealth Probe() const override {
    const std::lock_guard lock(mutex_);
    return {.loaded = loaded_,
            .load_progress = executor_->load_progress(),
            .pids = {executor_->pid()},
            .failure = failure_};
  }

  void Supervise() override {
    const std::optional<ExitStatus> exit = executor_->PollExit();
    if (!exit) {
      return;
    }
    EngineFailure failure{Cause::kRank, "rank 0 " + exit->Describe()};
    if (!Probe().loaded) {
      failure.cause = IsCrash(*exit) ? Cause::kModel : Cause::kRank;
      failure.message += " while it loaded " + config_.model().path();
    }
    Fail(failure);
  }

  void Stop() override {
    loop_.Stop({Code::kUnavailable, "the instance is shutting down"});
    executor_->Stop();
  }

  Status ServePrefill(const v1::PrefillRequest& request,
                      ReplyStream<v1::PrefillResult>& leg) override {
    return legs_.ServePrefill(request, leg);
  }

  Status ServeDecode(DecodeLeg& leg) override { return legs_.ServeDecode(leg); }

  Status ServeKv(const v1::PullKvRequest& request, ReplyStream<v1::KvChunk>& peer) override {
    return legs_.ServeKv(request, peer);
  }

 private:
  EngineFailure LoadAndRun() {
    const std::chrono::seconds timeout(config_.startup_timeout_seconds());
    const auto reply = executor_->Control(LoadRequest(config_), timeout);
    if (!reply.ok()) {
      return {Cause::kRank,
              fmt::format("rank 0 did not load {} within the startup timeout of {} s: {}",
                          config_.model().path(), timeout.count(), reply.error().message)};
    }
    if (reply->has_failure()) {
      return {Cause::kModel, reply->failure().message()};
    }
    {
      const std::lock_guard lock(mutex_);
      loaded_ = true;
    }
    return {Cause::kRank, loop_.Run().message};
  }

  void Fail(const EngineFailure& failure) {
    loop_.Stop({Code::kUnavailable, failure.message});
    const std::lock_guard lock(mutex_);
    if (!failure_) {
      failure_ = failure;
    }
  }

  const v1::AgentConfig config_;
  const std::unique_ptr<LocalExecutor> executor_;
  ExecutionLoop loop_;
  NativeLegs legs_;

  mutable std::mutex mutex_;
  bool loaded_ = false;
  std::optional<EngineFailure> failure_;

  std::jthread thread_;
};

}  // namespace

Result<std::unique_ptr<Engine>> LaunchNativeEngine(const v1::AgentConfig& config,
                                                   prometheus::Registry& registry) {
  const auto& command = config.native().worker_command();
  TANDEM_ASSIGN_OR_RETURN(auto executor, LocalExecutor::Launch({command.begin(), command.end()}));
  auto engine = std::make_unique<NativeEngine>(config, std::move(executor),
                                               NativeMetrics::Register(registry));
  engine->Start();
  return std::unique_ptr<Engine>(std::move(engine));
}

}  // namespace tandem::agent
