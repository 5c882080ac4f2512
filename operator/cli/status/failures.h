#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "operator/cli/status/report.h"

// A deployment's failures. Leaders know the most about theirs, but forget them when they end; the
// operator and `tandem up` keep records that last.
namespace tandem::cli {

// The reason of a failure in which an agent's process ended, and its pod's ranks with it.
inline constexpr const char* kAgentDied = "AgentDied";

// RFC 3339 with milliseconds, as leaders write it.
std::string FormatFailureTime(kube::WallTime time);

// The start of the epoch if it is unreadable.
kube::WallTime TimeOf(const FailureReport& failure);

FailureReport FailureOf(const InstanceReport& instance, const std::string& run,
                        const api::AgentFailure& cause);

// The entry that tells of the same event, or null.
const FailureReport* FindFailure(const std::vector<FailureReport>& failures,
                                 const FailureReport& wanted);

// Completes that entry, or else adds one in order of time.
void MergeFailure(std::vector<FailureReport>& failures, FailureReport news);

// The index of the failure that began the trouble which failures[index] is part of. An instance's
// trouble is over after ten minutes without a failure.
std::size_t FirstOfTrouble(const std::vector<FailureReport>& failures, std::size_t index);

// Drops the oldest entries past `limit`, but none that began a trouble while there are others.
void TrimFailures(std::vector<FailureReport>& failures, std::size_t limit);

}  // namespace tandem::cli
