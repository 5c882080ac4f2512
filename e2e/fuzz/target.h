#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace tandem::fuzz {

// Each target defines this. It aborts if the input shows a fault.
void Try(std::string_view input);

inline void Require(bool holds, std::string_view what) {
  if (!holds) {
    Abort(what);
  }
}

// As a network might cut it. The input's own length picks the size of the parts.
inline std::vector<std::string_view> Cut(std::string_view input) {
  const size_t part_bytes = 1 + input.size() % 13;
  std::vector<std::string_view> parts;
  for (size_t start = 0; start < input.size(); start += part_bytes) {
    parts.push_back(input.substr(start, part_bytes));
  }
  return parts;
}

}  // namespace tandem::fuzz
