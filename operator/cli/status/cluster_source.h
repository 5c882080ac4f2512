#pragma once

#include <memory>

#include "operator/cli/status/source.h"
#include "operator/kube/config.h"

namespace tandem::cli {

// The PDDeployments of the config's namespace. It does not yet contact the server.
Result<std::unique_ptr<Source>> MakeClusterSource(const kube::Config& config);

}  // namespace tandem::cli
