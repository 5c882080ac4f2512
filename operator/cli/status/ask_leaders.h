#pragma once

#include <functional>
#include <string>

#include "common/clock.h"
#include "common/result.h"
#include "operator/cli/status/report.h"

namespace tandem::cli {

// Reads /status from a pod. It is called on several threads at once.
using FetchStatus = std::function<Result<std::string>(const PodReport& leader, Duration timeout)>;

// Adds the answers of all the leaders that have a process. Each has 3 s, and all together 10 s.
void AskLeaders(Reports& reports, const FetchStatus& fetch);

}  // namespace tandem::cli
