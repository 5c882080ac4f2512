#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "operator/api/types.h"

namespace tandem::api {

// A kind of hardware, as data: one file in config-templates/.
struct Scene {
  std::string name;
  Engine engine = Engine::kNative;
  int max_seq_len = 0;
  NativeConfig prefill;
  NativeConfig decode;
};

using Scenes = std::vector<Scene>;

Result<Scene> ParseScene(std::string_view text);

// The files of config-templates/, which the build puts into the program.
const Scenes& BuiltInScenes();

}  // namespace tandem::api
