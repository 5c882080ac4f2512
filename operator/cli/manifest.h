#pragma once

#include <string>
#include <vector>

#include "common/result.h"
#include "operator/api/scenes.h"
#include "operator/api/types.h"

namespace tandem::cli {

struct Manifest {
  std::vector<api::PDDeployment> deployments;
  // One line each, on what is allowed but may surprise.
  std::vector<std::string> notes;
};

// The name of `path` in messages. "-" is standard input.
std::string InputName(const std::string& path);

// The bytes at `path`, up to the limit for a manifest.
Result<std::string> ReadInput(const std::string& path);

// The PDDeployments at `path`. Objects of other kinds are skipped, but there must be at least one.
// Unless `namespace_name` is empty, all are in that namespace. The error has a line for each
// mistake.
Result<Manifest> LoadManifest(const std::string& path, const api::Scenes& scenes,
                              const std::string& namespace_name);

}  // namespace tandem::cli
