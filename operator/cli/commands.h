#pragma once

#include <cstdint>
#include <string>

// Each command prints its results and errors, and returns the exit code.
namespace tandem::cli {

int Validate(const std::string& file);

int RenderObjects(const std::string& file);

struct UpOptions {
  // 0 picks a free one.
  std::uint16_t port = 8000;
  bool verbose = false;
};

int Up(const std::string& file, const UpOptions& options);

}  // namespace tandem::cli
