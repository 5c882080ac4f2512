#include "agent/run.h"

#include <prometheus/registry.h>

#include <atomic>

#include "agent/config.h"
#include "agent/rpc/instance_server.h"
#include "agent/status.h"
#include "common/exit_code.h"
#include "common/http/probe_server.h"
#include "common/log.h"
#include "common/signals.h"

namespace tandem::agent {
namespace {

// A rank's exit arrives at once, as SIGCHLD. These pace the checks for everything else.
constexpr auto kBusyCheckInterval = std::chrono::milliseconds(20);
constexpr auto kSettledCheckInterval = std::chrono::milliseconds(250);
// A follower outstays the drain's deadline by this much, for the leader to end the last requests.
constexpr auto kDismissalGrace = std::chrono::seconds(3);

// Nothing if the agent was asked to stop.
using Outcome = std::optional<EngineFailure>;

class Lifecycle {
 public:
  Lifecycle(const v1::AgentConfig& config, Engine& engine, LoadBoard& board)
      : config_(config), engine_(engine), board_(board) {}

  // Any thread may ask.
  [[nodiscard]] AgentState state() const { return state_; }

  Outcome RunUntilDone(const SignalWaiter& signals) {
    while (true) {
      const bool settled = state_ == AgentState::kReady;
      const auto signal =
          signals.WaitUntil(After(settled ? kSettledCheckInterval : kBusyCheckInterval));
      engine_.Supervise();
      const EngineHealth health = engine_.Probe();
      if (signal == SIGINT) {
        return std::nullopt;
      }
      if (health.failure) {
        Enter(AgentState::kFailed);
        return health.failure;
      }
      if ((signal == SIGTERM || health.drain_requested) && state_ != AgentState::kDraining) {
        log::Info("draining {} requests", board_.legs());
        drain_deadline_ = After(std::chrono::seconds(config_.drain_timeout_seconds()));
        engine_.Drain();
        Enter(AgentState::kDraining);
      } else if (state_ == AgentState::kLoading && health.loaded) {
        log::Info("ready to serve {}", config_.model().name());
        Enter(AgentState::kReady);
      } else if (state_ == AgentState::kDraining && IsDrained(health)) {
        return std::nullopt;
      }
    }
  }

 private:
  [[nodiscard]] bool IsDrained(const EngineHealth& health) const {
    if (health.serves_leader) {
      return Now() >= drain_deadline_ + kDismissalGrace;
    }
    return board_.legs() == 0 || Now() >= drain_deadline_;
  }

  void Enter(AgentState state) {
    board_.SetReady(state == AgentState::kReady && !engine_.Probe().serves_leader);
    state_ = state;
  }

  const v1::AgentConfig& config_;
  Engine& engine_;
  LoadBoard& board_;
  std::atomic<AgentState> state_ = AgentState::kLoading;
  TimePoint drain_deadline_;
};

Result<Outcome> Serve(const RunOptions& options) {
  const SignalWaiter signals({SIGINT, SIGTERM, SIGCHLD});
  TANDEM_ASSIGN_OR_RETURN(const v1::AgentConfig config, LoadConfig(options.config_file));
  const auto registry = std::make_shared<prometheus::Registry>();
  TANDEM_ASSIGN_OR_RETURN(const auto engine, LaunchNativeEngine(config, options.pod, *registry));
  LoadBoard board;
  Lifecycle lifecycle(config, *engine, board);

  TANDEM_ASSIGN_OR_RETURN(
      const auto server,
      InstanceServer::Start({options.server.listen, options.pod.instance, config, *engine, board}));
  const http::ProbeOptions probe_options{
      .address = options.server.probe_listen,
      .is_ready = [&] { return lifecycle.state() == AgentState::kReady; },
      .metrics = registry,
      .status =
          [&] {
            return FormatStatus(options.pod.instance, config, lifecycle.state(), engine->Probe());
          },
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
    return failure->cause == EngineFailure::Cause::kModel ? kExitBadModel : kExitFailure;
  }
  return kExitOk;
}

}  // namespace tandem::agent
