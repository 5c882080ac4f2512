#pragma once

#include <string>
#include <vector>

#include "operator/api/agent_status.h"

namespace tandem::plan {

// As much of a leader's /status as planning needs. It stays equal while nothing happens.
struct AgentReport {
  std::string run;
  // kUnknown once the agent no longer answers. Its failures and adapters are kept then.
  api::AgentState state = api::AgentState::kUnknown;
  std::string given_up;
  // Those of the groups that are wholly ready.
  int ready_ranks = 0;
  // With their texts cut to what status may hold.
  std::vector<api::AgentFailure> failures;
  // The first peer that has yet to join. Empty for none.
  std::string waiting_for;
  bool has_stale_certificates = false;
  std::string adapter_order;
  std::vector<api::AdapterStatus> adapters;

  bool operator==(const AgentReport&) const = default;
};

AgentReport Summarize(api::AgentStatus status);

}  // namespace tandem::plan
