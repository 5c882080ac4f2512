#pragma once

#include <string>
#include <vector>

#include "common/host_port.h"
#include "common/server_flags.h"

namespace tandem::router {

struct RunOptions {
  // NAMESPACE/NAME.
  std::string deployment;
  std::vector<HostPort> instances;
  unsigned drain_timeout_seconds = 30;
  unsigned resume_timeout_seconds = 60;
  // Empty for plain HTTP, and for no keys.
  std::string https_folder;
  std::string api_keys_folder;
  size_t max_connections = 10000;
  // Thousands of prompts of 64,000 tokens.
  size_t max_buffered_mib = 1024;
  unsigned client_timeout_seconds = 60;
  ServerFlags server;
};

// Serves until a signal, and then ends the process.
[[noreturn]] void Run(const RunOptions& options);

}  // namespace tandem::router
