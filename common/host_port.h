#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace tandem {

struct HostPort {
  // A name or an address, without brackets. To a listener, empty means every address.
  std::string host;
  uint16_t port = 0;

  // "host:port", with brackets around an IPv6 address.
  [[nodiscard]] std::string ToString() const;

  bool operator==(const HostPort&) const = default;
};

// Reads "host:port", "[v6]:port" or ":port".
Result<HostPort> ParseHostPort(std::string_view text);

// The IP addresses of a host, each with its port. It blocks for as long as the system's resolver.
Result<std::vector<HostPort>> Resolve(const HostPort& name);

// Tells whoever started us which ports we got: {"port": N, "probePort": N}. An empty path is
// ignored.
Status WritePortFile(const std::string& path, uint16_t port, uint16_t probe_port);

}  // namespace tandem
