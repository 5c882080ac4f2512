#pragma once

#include <filesystem>
#include <fstream>
#include <string>

#include "common/hash.h"

namespace tandem::kube::testing {

class ScratchFolder {
 public:
  ScratchFolder() { std::filesystem::create_directory(path_); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  [[nodiscard]] std::string Path(const std::string& name) const { return path_ / name; }

  // Returns the file's path.
  std::string Write(const std::string& name, const std::string& content) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name) << content;
    return Path(name);
  }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() / ("tandem-" + RandomHex(8));
};

}  // namespace tandem::kube::testing
