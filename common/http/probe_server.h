#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/host_port.h"
#include "common/result.h"

namespace prometheus {
class Collectable;
}  // namespace prometheus

namespace tandem::http {

// The callbacks run on the server's own thread, and must not block.
struct ProbeOptions {
  HostPort address;
  // Decides /readyz.
  std::function<bool()> is_ready;
  // Usually a prometheus::Registry.
  std::shared_ptr<prometheus::Collectable> metrics;
  // The JSON for /status. Optional.
  std::function<std::string()> status;
  // The bytes for /trace, or none while there are none. Optional.
  std::function<std::string()> trace;
};

// Serves /healthz, /readyz, /metrics, /status and /trace until it is destroyed.
class ProbeServer {
 public:
  static Result<std::unique_ptr<ProbeServer>> Start(ProbeOptions options);
  virtual ~ProbeServer() = default;

  [[nodiscard]] virtual uint16_t port() const = 0;
};

}  // namespace tandem::http
