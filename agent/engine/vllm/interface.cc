#include "agent/engine/vllm/interface.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>

#include <array>
#include <memory>

namespace tandem::agent::vllm {
namespace {

// Empty for an address of another family than IP's.
std::string Format(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  if (address != nullptr) {
    const socklen_t size =
        address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  }
  return text.data();
}

}  // namespace

Result<std::string> InterfaceOf(const std::string& ip) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    return ErrnoError("cannot list the network interfaces");
  }
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  // The loopback interface lists one address, and has the whole block.
  const std::string listed = ip.starts_with("127.") ? "127.0.0.1" : ip;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (Format(entry->ifa_addr) == listed) {
      return std::string(entry->ifa_name);
    }
  }
  return Error{Code::kNotFound, "no network interface has the pod's address, " + ip};
}

}  // namespace tandem::agent::vllm
