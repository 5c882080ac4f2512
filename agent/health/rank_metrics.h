#pragma once

#include "agent/health/health.h"
#include "common/metrics/snapshot.h"

namespace tandem::agent {

// A leader's view of its ranks, as series. A rank that is not running has only its place and state.
void DescribeRanks(const EngineHealth& health, Duration hang_timeout, metrics::Snapshot& snapshot);

}  // namespace tandem::agent
