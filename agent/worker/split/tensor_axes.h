#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tandem::worker::split {

// What one dimension of a tensor runs over.
enum class Axis : uint8_t {
  // Every rank needs all of it.
  kWhole,
  kHeads,
  kKvHeads,
  kFeedForward,
  kExperts,
};

// For columns, rows and experts.
using Axes = std::array<Axis, 3>;

// Nothing for a tensor whose part in the computation we do not know.
std::optional<Axes> AxesOf(std::string_view tensor_name);

}  // namespace tandem::worker::split
