#pragma once

#include <prometheus/registry.h>

#include <memory>
#include <optional>
#include <string>

#include "agent/engine/native/leader.h"
#include "agent/rpc/instance_server.h"
#include "common/signals.h"
#include "offline/layout.h"

namespace tandem::offline {

// Why a run has failed.
struct Failure {
  int exit_code = 0;
  std::string message;
};

// Asks the thread that is in Ranks::Tend to return. Any thread may call it.
void Wake();

// This process's ranks, with the engine that drives them or follows process 0. Nothing is ever
// restarted. For the thread that waits for signals.
class Ranks {
 public:
  // The signals must include SIGCHLD, and outlive this.
  Ranks(Layout layout, const SignalWaiter& signals);
  ~Ranks();

  Status Start();

  // Waits for a moment, or for news, and looks after the ranks.
  std::optional<Failure> Tend();

  // As of the last Tend.
  [[nodiscard]] const agent::EngineHealth& health() const { return health_; }
  // Null in any other process than 0.
  [[nodiscard]] agent::NativeLeader* leader() const { return leader_; }

 private:
  [[nodiscard]] std::optional<Failure> Judge() const;

  Layout layout_;
  const SignalWaiter& signals_;
  prometheus::Registry registry_;
  std::unique_ptr<agent::Engine> engine_;
  agent::NativeLeader* leader_ = nullptr;
  agent::LoadBoard board_;
  std::unique_ptr<agent::InstanceServer> server_;
  agent::EngineHealth health_;
  TimePoint gathering_deadline_;
  bool has_gathered_ = false;
};

}  // namespace tandem::offline
