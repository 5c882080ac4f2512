#include "common/tls/secret_files.h"

#include <fmt/core.h>

#include <filesystem>

#include "common/files.h"
#include "common/text.h"

namespace tandem::tls {
namespace {

namespace fs = std::filesystem;

// The most that a Secret holds.
constexpr size_t kMaxSecretBytes = 1 << 20;
constexpr int kMaxReadings = 3;

Result<SecretFiles> ReadOnce(const std::string& folder) {
  SecretFiles files;
  size_t bytes = 0;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    // For a moment, the link of a key that has been removed leads nowhere.
    std::error_code dangling;
    if (name.starts_with('.') || !entry->is_regular_file(dangling)) {
      continue;
    }
    TANDEM_ASSIGN_OR_RETURN(files[name], ReadFile(entry->path(), kMaxSecretBytes));
    bytes += name.size() + files[name].size();
    if (bytes > kMaxSecretBytes) {
      return Error{Code::kOutOfRange,
                   fmt::format("holds more than the limit of {} bytes", kMaxSecretBytes)};
    }
  }
  if (error) {
    return Error{Code::kNotFound, "cannot be read: " + error.message()};
  }
  return files;
}

// The kubelet points this link at a new folder for each version. Empty if there is no such link.
fs::path VersionOf(const std::string& folder) {
  std::error_code none;
  return fs::read_symlink(fs::path(folder) / "..data", none);
}

}  // namespace

Result<SecretFiles> ReadSecretFolder(const std::string& folder) {
  for (int reading = 1;; ++reading) {
    const fs::path version = VersionOf(folder);
    Result<SecretFiles> files = ReadOnce(folder);
    if (VersionOf(folder) == version || reading == kMaxReadings) {
      return files;
    }
  }
}

Result<std::string> TextOfFile(const SecretFiles& files, std::string_view name) {
  const auto file = files.find(name);
  if (file == files.end()) {
    return Error{Code::kNotFound, fmt::format("{} is missing", name)};
  }
  Result<std::string> text = DecodeText(file->second);
  if (!text.ok()) {
    return Error{Code::kInvalidArgument, fmt::format("{} is not a text file", name)};
  }
  return text;
}

}  // namespace tandem::tls
