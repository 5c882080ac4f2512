#include "agent/run.h"

#include <malloc.h>
#include <prometheus/registry.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "agent/config.h"
#include "agent/engines.h"
#include "agent/health/rank_metrics.h"
#include "agent/orders.h"
#include "agent/process/process_tree.h"
#include "agent/rpc/instance_server.h"
#include "agent/status.h"
#include "common/exit_code.h"
#include "common/hash.h"
#include "common/http/probe_server.h"
#include "common/launcher.h"
#include "common/log.h"
#include "common/rpc/credentials.h"
#include "common/signals.h"

namespace tandem::agent {
namespace {

// A rank's exit, and whatever the engine asks, arrive at once as SIGCHLD. These pace the rest: how
// soon a hang is noticed after its timeout, and the end of a drain.
constexpr auto kCheckInterval = std::chrono::milliseconds(200);
constexpr auto kDrainCheckInterval = std::chrono::milliseconds(20);
// A follower outstays the drain's deadline by this much, for the leader to end the last requests.
constexpr auto kDismissalGrace = std::chrono::seconds(3);

constexpr size_t kRunBytes = 8;

// Nothing if the agent was asked to stop.
using Outcome = std::optional<EngineFailure>;

int ExitCodeOf(EngineFailure::Cause cause) {
  switch (cause) {
    case EngineFailure::Cause::kModel:
      return kExitBadModel;
    case EngineFailure::Cause::kDevices:
      return kExitBadDevices;
    case EngineFailure::Cause::kOther:
      break;
  }
  return kExitFailure;
}

// KV passes through in bursts of buffers. By default malloc gives those back at once, and faulting
// them in again takes a fifth of a transfer's time. This way it keeps up to 32 MiB.
// NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs yet.
void KeepFreedBuffers() {
  const bool is_tuned_by_user = std::getenv("MALLOC_ARENA_MAX") != nullptr;
  if (!is_tuned_by_user) {
    mallopt(M_ARENA_MAX, 4);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
  }
}
// NOLINTEND(concurrency-mt-unsafe)

class Lifecycle {
 public:
  Lifecycle(const v1::AgentConfig& config, const PodIdentity& pod, Engine& engine, LoadBoard& board)
      : config_(config), is_leader_(pod.index == 0), engine_(engine), board_(board) {
    if (RankControl* control = engine.control()) {
      orders_.emplace(pod.info_folder, *control).Look();
    }
  }

  // Any thread may ask these two.
  [[nodiscard]] bool ready() const { return ready_; }
  [[nodiscard]] bool draining() const { return draining_; }

  Outcome RunUntilDone(const SignalWaiter& signals) {
    while (true) {
      const auto signal =
          signals.WaitUntil(After(draining_ ? kDrainCheckInterval : kCheckInterval));
      if (orders_) {
        orders_->Look();
      }
      engine_.Supervise();
      ReapOrphans();
      const EngineHealth health = engine_.Probe();
      if (signal == SIGINT) {
        return std::nullopt;
      }
      if (health.fatal) {
        return health.fatal;
      }
      if (draining_ && FinishDrain(health)) {
        return std::nullopt;
      }
      if ((signal == SIGTERM || health.drain_requested) && !draining_) {
        log::Info("draining {} requests", board_.legs());
        drain_deadline_ = After(std::chrono::seconds(config_.drain_timeout_seconds()));
        engine_.Drain();
        draining_ = true;
      }
      Publish(health);
    }
  }

 private:
  // False if it must go on.
  [[nodiscard]] bool FinishDrain(const EngineHealth& health) {
    if (health.serves_leader) {
      return Now() >= drain_deadline_ + kDismissalGrace;
    }
    return board_.SealIfIdle() || Now() >= drain_deadline_;
  }

  void Publish(const EngineHealth& health) {
    const bool ready = health.serves() && !draining_;
    const bool recovering =
        health.standing == v1::STANDING_RECOVERING && health.given_up.empty() && !draining_;
    board_.SetAdapters(health.served_adapters);
    using Readiness = LoadBoard::Readiness;
    if (!is_leader_ || (!ready && !recovering)) {
      board_.Set(Readiness::kNotReady, health.links);
    } else {
      board_.Set(ready ? Readiness::kReady : Readiness::kRecovering, health.links);
    }
    if (!ready_.exchange(ready) && ready) {
      log::Info("ready to serve {}", config_.model().name());
    }
  }

  const v1::AgentConfig& config_;
  const bool is_leader_;
  Engine& engine_;
  LoadBoard& board_;
  std::optional<OrderReader> orders_;
  std::atomic<bool> ready_ = false;
  std::atomic<bool> draining_ = false;
  TimePoint drain_deadline_;
};

Result<Outcome> Serve(const RunOptions& options) {
  const SignalWaiter signals({SIGINT, SIGTERM, SIGCHLD});
  TANDEM_ASSIGN_OR_RETURN(const v1::AgentConfig config, LoadConfig(options.config_file));
  // An external engine's pod may set such variables for the engine.
  if (config.has_native()) {
    TANDEM_RETURN_IF_ERROR(RefuseLauncher("tandem-agent"));
    KeepFreedBuffers();
  }
  const auto registry = std::make_shared<prometheus::Registry>();
  const auto wake = [] { kill(getpid(), SIGCHLD); };
  TANDEM_ASSIGN_OR_RETURN(const auto certificates,
                          rpc::DemandCertificates(options.server.tls_folder, *registry));
  const EngineOptions engine_options = {config, options.pod, *registry, wake,
                                        certificates != nullptr};
  TANDEM_ASSIGN_OR_RETURN(const auto engine, MakeEngine(engine_options));
  LoadBoard board;
  Lifecycle lifecycle(config, options.pod, *engine, board);
  const AgentIdentity identity{options.pod.instance, RandomHex(kRunBytes)};

  TANDEM_ASSIGN_OR_RETURN(
      const auto server,
      InstanceServer::Start({options.server.listen, options.pod.instance, config, *engine, board}));
  // The leader speaks for all the ranks, so that a dead pod's are still accounted for.
  const auto describe_ranks = [&](metrics::Snapshot& snapshot) {
    if (options.pod.index == 0) {
      DescribeRanks(engine->Probe(), std::chrono::seconds(config.hang_timeout_seconds()), snapshot);
    }
  };
  const http::ProbeOptions probe_options{
      .address = options.server.probe_listen,
      .is_ready = [&] { return lifecycle.ready(); },
      .metrics = metrics::WithSnapshot(registry, describe_ranks),
      .status =
          [&] { return FormatStatus(identity, config, engine->Probe(), lifecycle.draining()); },
      .trace = [&] { return engine->control() != nullptr ? engine->control()->trace() : ""; },
  };
  TANDEM_ASSIGN_OR_RETURN(const auto probes, http::ProbeServer::Start(probe_options));
  TANDEM_RETURN_IF_ERROR(WritePortFile(options.server.port_file, server->port(), probes->port()));
  log::Info("listening on port {}, probes on {}; loading {}", server->port(), probes->port(),
            config.model().path());

  engine->Start(server->port());
  Outcome outcome = lifecycle.RunUntilDone(signals);
  // Before the server goes: it waits for its calls, and they wait for the engine.
  engine->Stop();
  return outcome;
}

}  // namespace

int Run(const RunOptions& options) {
  const Result<Outcome> outcome = Serve(options);
  if (!outcome.ok()) {
    log::Fatal(outcome.error().message, options.server.termination_log);
    return kExitFailure;
  }
  if (const Outcome& failure = *outcome) {
    log::Fatal(failure->message, options.server.termination_log);
    return ExitCodeOf(failure->cause);
  }
  return kExitOk;
}

}  // namespace tandem::agent
