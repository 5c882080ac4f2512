#pragma once

#include <cstdint>
#include <string>

namespace tandem::cli {

struct UpOptions {
  // 0 picks a free one.
  std::uint16_t port = 8000;
  bool verbose = false;
  // Has a folder for each Secret that the manifest names. Empty for none.
  std::string secrets_folder;
};

}  // namespace tandem::cli
