#pragma once

#include <arpa/inet.h>

#include <optional>
#include <string>

namespace tandem {

struct IpAddress {
  bool is_v4 = false;
  // 0.0.0.0 or ::, which a listener may take but no peer has.
  bool is_unspecified = false;
};

// Nothing for a name, or for an address with brackets or a port.
inline std::optional<IpAddress> ParseIpAddress(const std::string& text) {
  in6_addr bytes{};
  const bool is_v4 = inet_pton(AF_INET, text.c_str(), &bytes) == 1;
  if (!is_v4 && inet_pton(AF_INET6, text.c_str(), &bytes) != 1) {
    return std::nullopt;
  }
  return IpAddress{.is_v4 = is_v4, .is_unspecified = IN6_IS_ADDR_UNSPECIFIED(&bytes) != 0};
}

}  // namespace tandem
