#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace tandem::kube {

using WallTime = std::chrono::system_clock::time_point;

// "2025-01-02T03:04:05Z".
std::string FormatTime(WallTime time);

// RFC 3339, to the second. Times past the year 2200 read as that year, which WallTime can hold.
std::optional<WallTime> ParseTime(const std::string& text);

}  // namespace tandem::kube
