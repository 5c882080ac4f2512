#pragma once

#include "operator/api/types.h"
#include "operator/cli/commands.h"

namespace tandem::cli {

// Serves the deployment on loopback until a signal or a child's death, and returns the exit code.
int RunLocally(const api::PDDeployment& deployment, const UpOptions& options);

}  // namespace tandem::cli
