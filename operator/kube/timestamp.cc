#include "operator/kube/timestamp.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>

namespace tandem::kube {
namespace {

constexpr const char* kDateAndTime = "%Y-%m-%dT%H:%M:%S";
constexpr std::time_t kYear2200 = 7'258'118'400;

}  // namespace

std::string FormatTime(WallTime time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), kDateAndTime, &parts);
  return std::string(text.data()) + "Z";
}

std::optional<WallTime> ParseTime(const std::string& text) {
  std::tm parts{};
  const char* rest = strptime(text.c_str(), kDateAndTime, &parts);
  if (rest == nullptr) {
    return std::nullopt;
  }
  rest += std::strspn(rest, ".0123456789");
  rest = strptime(rest, "%z", &parts);
  if (rest == nullptr || *rest != '\0') {
    return std::nullopt;
  }
  // timegm clears the offset.
  const std::time_t offset = parts.tm_gmtoff;
  const std::time_t seconds = std::clamp<std::time_t>(timegm(&parts) - offset, 0, kYear2200);
  return std::chrono::system_clock::from_time_t(seconds);
}

}  // namespace tandem::kube
