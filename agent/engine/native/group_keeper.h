#pragma once

#include <functional>
#include <stop_token>

#include "agent/engine/native/legs.h"
#include "agent/engine/native/serving_groups.h"
#include "agent/engine/native/switchboard.h"
#include "agent/engine/native/weights_check.h"

namespace tandem::agent {

// What the keepers of an instance's groups share.
struct Leadership {
  const v1::AgentConfig& config;
  const NativeMetrics& metrics;
  Ledger& ledger;
  Switchboard& switchboard;
  NativeLegs& legs;
  ServingGroups& groups;
  WeightsCheck& weights;
  // Asks for the health to be published.
  std::function<void()> wake;
  // Ends the whole instance, for what keeps it from ever starting.
  std::function<void(const v1::Dismissal&)> dismiss;
};

// Keeps one group serving: launches and loads its ranks, reloads them when asked, and after a
// failure clears up and starts them again. It returns when it is asked to stop or has given up.
void KeepGroup(const Leadership& leadership, uint32_t group, const std::stop_token& stop);

}  // namespace tandem::agent
