#pragma once

#include <string>
#include <vector>

#include "common/result.h"
#include "operator/kube/config.h"

namespace tandem::kube {

// Merges the files as kubectl does: the first to define a name wins, and a relative path starts at
// the file that holds it. An empty `context` means current-context. A setting of the chosen
// cluster or user that we do not implement is an error, since ignoring it would change who we are
// or where we connect.
Result<Config> LoadKubeconfig(const std::vector<std::string>& paths, const std::string& context);

}  // namespace tandem::kube
