#pragma once

#include <prometheus/registry.h>

#include <memory>

#include "agent/engine/native/leader.h"
#include "agent/rpc/instance_server.h"
#include "common/signals.h"
#include "offline/failure.h"
#include "offline/layout.h"

namespace tandem::offline {

// Asks the thread that is in Ranks::Tend to return. Any thread may call it.
void Wake();

// Waits for a moment, or until a child ends. It fails if we are told to stop.
Outcome Pause(const SignalWaiter& signals);

// This process's ranks, with the engine that drives them or follows process 0. Nothing is ever
// restarted. For the thread that waits for signals.
class Ranks {
 public:
  // The signals must include SIGCHLD, and outlive this.
  Ranks(Layout layout, const SignalWaiter& signals);
  ~Ranks();

  Status Start();

  // Waits for a moment, or for news, and looks after the ranks.
  Outcome Tend();

  // In process 0, makes the others fail too. Another just leaves, and is missed.
  void Abandon(const Failure& failure);

  // As of the last Tend.
  [[nodiscard]] const agent::EngineHealth& health() const { return health_; }
  // Null in any other process than 0.
  [[nodiscard]] agent::NativeLeader* leader() const { return leader_; }

 private:
  [[nodiscard]] Outcome Judge() const;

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
