#pragma once

#include <algorithm>
#include <cstddef>

#include "common/clock.h"

// How a group keeps its ranks busy when they make tokens faster than messages can be sent.
namespace tandem::agent {

// The one in hand and the next.
inline constexpr size_t kFewestStepsInFlight = 2;
inline constexpr size_t kMostStepsInFlight = 32;

// What is allowed for a round, in which each of so many sequences sends one message. Tokens that
// come sooner travel together. A message costs the agent and the router up to half of this each.
constexpr Duration RoundTime(size_t sequences) {
  return static_cast<Duration::rep>(sequences) * std::chrono::microseconds(100);
}

// How many steps the ranks should hold, given the sequences and the time of the last one. They need
// enough to outlast a round, since the agent may get to submit nothing meanwhile. Each further step
// delays a newcomer by that step.
inline size_t StepsInFlight(size_t sequences, Duration step_time) {
  if (step_time <= Duration::zero()) {
    return kFewestStepsInFlight;
  }
  return std::min(kMostStepsInFlight, kFewestStepsInFlight + RoundTime(sequences) / step_time);
}

}  // namespace tandem::agent
