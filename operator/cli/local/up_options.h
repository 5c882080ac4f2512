#pragma once

#include <cstdint>

namespace tandem::cli {

struct UpOptions {
  // 0 picks a free one.
  std::uint16_t port = 8000;
  bool verbose = false;
};

}  // namespace tandem::cli
