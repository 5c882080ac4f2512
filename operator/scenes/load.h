#pragma once

#include <string>
#include <vector>

#include "common/result.h"
#include "operator/api/scenes.h"

namespace tandem::scenes {

// The built-in scenes and those at `paths`. A path is a file of one or more scenes, or a folder of
// such files. Each tier is tried on a deployment, so a mistake shows now and not when someone uses
// it. The error has a line for each mistake.
Result<api::Scenes> Load(const std::vector<std::string>& paths);

}  // namespace tandem::scenes
