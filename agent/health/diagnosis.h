#pragma once

#include <optional>
#include <span>

#include "common/clock.h"
#include "proto/pods.pb.h"

namespace tandem::agent {

// Finds the hung ranks of a group, from the latest vitals of each in the order of the ranks. Health
// is progress: a rank that is slow, has no work, or waits for another is never blamed for that.
std::optional<v1::Fault> Diagnose(std::span<const v1::RankVitals> group, Duration hang_timeout);

// A call that misses its deadline blames all that did not answer. This leaves out those that were
// only waiting for another.
v1::Fault SpareWaiters(v1::Fault fault, std::span<const v1::RankVitals> group);

}  // namespace tandem::agent
