#pragma once

#include <string>

#include "agent/engine/options.h"
#include "common/server_flags.h"

namespace tandem::agent {

struct RunOptions {
  std::string config_file;
  PodIdentity pod;
  ServerFlags server;
};

// The agent's life, on the main thread: launches the engine, serves until a signal or a failure,
// and returns the exit code.
int Run(const RunOptions& options);

}  // namespace tandem::agent
