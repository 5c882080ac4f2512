#pragma once

#include <memory>
#include <string>

#include "operator/cli/status/source.h"

namespace tandem::cli {

// This user's runs of `tandem up`, which may share a name. An empty namespace stands for any.
std::unique_ptr<Source> MakeLocalSource(std::string namespace_name);

}  // namespace tandem::cli
