#pragma once

#include <string>
#include <vector>

#include "common/result.h"
#include "operator/api/types.h"

namespace tandem::cli {

// The PDDeployments in a file, or on standard input if `path` is "-". Objects of other kinds are
// skipped, but there must be at least one. The error has a line for each mistake.
Result<std::vector<api::PDDeployment>> LoadManifest(const std::string& path);

}  // namespace tandem::cli
