#pragma once

#include <string>
#include <utility>

#include "common/result.h"

namespace tandem {

// Owns a private folder under TMPDIR, and removes it with all that it holds.
class ScratchFolder {
 public:
  static Result<ScratchFolder> Create(const std::string& prefix);

  ScratchFolder(ScratchFolder&& other) noexcept : path_(std::exchange(other.path_, "")) {}
  ScratchFolder& operator=(ScratchFolder&&) = delete;
  ~ScratchFolder();

  [[nodiscard]] std::string PathOf(const std::string& name) const { return path_ + "/" + name; }

 private:
  explicit ScratchFolder(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace tandem
