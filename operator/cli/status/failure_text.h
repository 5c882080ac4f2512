#pragma once

#include <optional>
#include <string>
#include <vector>

#include "operator/cli/status/report.h"

// Failures in words. The lines have no newline, and may still hold any bytes that a rank wrote.
namespace tandem::cli {

// Such as "rank 3" or "ranks 0-2, 7". Empty for none.
std::string DescribeRanks(std::vector<int> ranks);

// Such as "0.4 s, of which 0.3 s loading". Empty if the ranks are not known to serve again.
std::string DescribeRecovery(const api::AgentFailure& cause);

// Tells in full what began the trouble of the instances that are in some, and then lists the rest.
// With `now`, it says how long ago each was.
std::vector<std::string> DescribeFailures(const DeploymentReport& deployment,
                                          std::optional<kube::WallTime> now);

}  // namespace tandem::cli
