#include "common/host_port.h"

#include <fmt/core.h>

#include <charconv>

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

Status WritePortFile(const std::string& path, uint16_t port, uint16_t probe_port) {
  if (path.empty()) {
    return {};
  }
  return WriteFileAtomically(
      path, fmt::format("{{\"port\": {}, \"probePort\": {}}}\n", port, probe_port));
}

}  // namespace tandem
