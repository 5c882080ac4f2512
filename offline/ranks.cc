#include "offline/ranks.h"

#include <fmt/format.h>
#include <unistd.h>

#include "agent/engine/native/pod_ranks.h"
#include "agent/engine/pod/follower.h"

namespace tandem::offline {
namespace {

constexpr auto kCheckInterval = std::chrono::milliseconds(100);

}  // namespace

void Wake() {
  kill(getpid(), SIGCHLD);
}

Outcome Pause(const SignalWaiter& signals) {
  const std::optional<int> signal = signals.WaitUntil(After(kCheckInterval));
  return signal && *signal != SIGCHLD ? Outcome({128 + *signal, "stopped"}) : std::nullopt;
}

Ranks::Ranks(Layout layout, const SignalWaiter& signals)
    : layout_(std::move(layout)), signals_(signals) {}

// Before the server goes: it waits for its calls, and they wait for the engine.
Ranks::~Ranks() {
  if (engine_) {
    engine_->Stop();
  }
}

Status Ranks::Start() {
  const agent::EngineOptions options = {layout_.config, layout_.pod, registry_, Wake};
  if (layout_.pod.index == 0) {
    std::unique_ptr<agent::NativeLeader> leader = agent::MakeLeader(options, layout_.placements);
    leader_ = leader.get();
    engine_ = std::move(leader);
  } else {
    engine_ = agent::MakeFollower(options, [&](agent::PodListener& listener) {
      return std::make_unique<agent::PodRanks>(layout_.config.native(), layout_.pod.index,
                                               layout_.placements, listener, Wake);
    });
  }
  if (layout_.listen) {
    auto server = agent::InstanceServer::Start(
        {*layout_.listen, layout_.pod.instance, layout_.config, *engine_, board_});
    if (!server.ok()) {
      return Error{server.error().code, server.error().message + "; choose one with --rendezvous"};
    }
    server_ = *std::move(server);
  }
  gathering_deadline_ = After(std::chrono::seconds(layout_.config.hang_timeout_seconds()));
  engine_->Start(server_ ? server_->port() : 0);
  return {};
}

Outcome Ranks::Tend() {
  const Outcome stopped = Pause(signals_);
  engine_->Supervise();
  health_ = engine_->Probe();
  has_gathered_ = has_gathered_ || health_.waiting_for.empty();
  return stopped ? stopped : Judge();
}

void Ranks::Abandon(const Failure& failure) {
  if (leader_ != nullptr) {
    leader_->Abandon(failure.message);
  }
}

Outcome Ranks::Judge() const {
  if (const std::optional<agent::EngineFailure>& fatal = health_.fatal) {
    const bool is_model = fatal->cause == agent::EngineFailure::Cause::kModel;
    return Failure{is_model ? kExitBadModel : kExitFailure, fatal->message};
  }
  if (!health_.failures.empty()) {
    return Failure{kExitFailure, health_.failures.front().fault.message()};
  }
  if (!health_.given_up.empty()) {
    return Failure{kExitFailure, health_.given_up};
  }
  if (health_.waiting_for.empty() || health_.drain_requested) {
    return std::nullopt;
  }
  if (!has_gathered_ && Now() >= gathering_deadline_) {
    return Failure{kExitFailure, fmt::format("waited {} s for {}; each launched process is a pod",
                                             layout_.config.hang_timeout_seconds(),
                                             fmt::join(health_.waiting_for, ", "))};
  }
  // A leader hears of a lost follower as a failure.
  if (has_gathered_ && leader_ == nullptr) {
    return Failure{kExitFailure, "rank 0, which leads, has been lost"};
  }
  return std::nullopt;
}

}  // namespace tandem::offline
