#pragma once

#include <vector>

#include "operator/plan/failure.h"
#include "operator/plan/observed.h"

// The failures that can be seen now. Most were there to see in the last pass too, and a leader and
// a kubelet may both tell of one.
namespace tandem::plan {

// Those in the report of `leader`, oldest first.
std::vector<Failure> ReportedFailures(const ObservedPod& leader, const Observed& observed);

// The last exit of the pod's agent. It must have one.
Failure AgentDeath(const ObservedPod& pod, const Observed& observed);

// Leaders' reports, agents and routers that died, and pods and nodes that were lost.
std::vector<Failure> SightFailures(const Observed& observed);

}  // namespace tandem::plan
