#pragma once

#include <string>

#include "common/host_port.h"

namespace tandem {

// The flags that the agent and the router share.
struct ServerFlags {
  HostPort listen;
  HostPort probe_listen = {"", 8471};
  // Empty for no TLS between pods.
  std::string tls_folder;
  std::string port_file;
  std::string termination_log;
};

}  // namespace tandem
