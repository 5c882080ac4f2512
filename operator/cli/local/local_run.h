#pragma once

#include "operator/api/types.h"
#include "operator/cli/local/adapter_feed.h"
#include "operator/cli/local/up_options.h"

namespace tandem::cli {

// Serves the deployment on loopback until a signal, and returns the exit code. Until it has first
// been ready, a process that ends or an instance that gives up ends it too.
int RunLocally(const api::PDDeployment& deployment, const ManifestFile& manifest,
               const UpOptions& options);

}  // namespace tandem::cli
