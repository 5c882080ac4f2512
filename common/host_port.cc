#include "common/host_port.h"

#include <fmt/core.h>
#include <netdb.h>

#include <array>
#include <charconv>
#include <memory>

#include "common/files.h"

namespace tandem {

std::string HostPort::ToString() const {
  const bool is_v6 = host.find(':') != std::string::npos;
  return is_v6 ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

Result<HostPort> ParseHostPort(std::string_view text) {
  const Error malformed{
      Code::kInvalidArgument,
      fmt::format("\"{}\" is not HOST:PORT, [IPV6]:PORT or :PORT with a port up to 65535", text)};
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) {
    return malformed;
  }
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find_first_of(":[]") != std::string_view::npos) {
    return malformed;
  }
  uint16_t port = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data() + colon + 1, end, port);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    return malformed;
  }
  return HostPort{std::string(host), port};
}

Result<std::vector<HostPort>> Resolve(const HostPort& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int code = getaddrinfo(name.host.c_str(), nullptr, &hints, &first); code != 0) {
    return Error{Code::kUnavailable,
                 fmt::format("cannot resolve {}: {}", name.host, gai_strerror(code))};
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  std::vector<HostPort> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> host{};
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, host.data(), host.size(), nullptr, 0,
                    NI_NUMERICHOST) == 0) {
      addresses.push_back({host.data(), name.port});
    }
  }
  return addresses;
}

Status WritePortFile(const std::string& path, uint16_t port, uint16_t probe_port) {
  if (path.empty()) {
    return {};
  }
  return WriteFileAtomically(
      path, fmt::format("{{\"port\": {}, \"probePort\": {}}}\n", port, probe_port));
}

}  // namespace tandem
