#pragma once

#include <memory>
#include <string>

#include "agent/engine/engine.h"
#include "agent/rpc/load_board.h"
#include "common/host_port.h"
#include "proto/config.pb.h"

namespace tandem::agent {

// Serves the Instance service of proto/instance.proto and the engine's own, with a thread for each
// call. Destroying it closes the board, cancels the calls that remain and waits for their threads.
class InstanceServer {
 public:
  // The references must outlive the server.
  struct Options {
    HostPort address;
    std::string instance;
    const v1::AgentConfig& config;
    Engine& engine;
    LoadBoard& board;
  };

  static Result<std::unique_ptr<InstanceServer>> Start(const Options& options);
  virtual ~InstanceServer() = default;

  [[nodiscard]] virtual uint16_t port() const = 0;
};

}  // namespace tandem::agent
