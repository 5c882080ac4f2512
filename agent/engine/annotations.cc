#include "agent/engine/annotations.h"

#include <fmt/core.h>

#include "common/files.h"
#include "common/text.h"

namespace tandem::agent {
namespace {

// All of an object's annotations together hold no more.
constexpr size_t kMaxAnnotationBytes = 256 << 10;

}  // namespace

Result<std::string> ReadAnnotation(const std::string& info_folder, std::string_view name) {
  if (info_folder.empty()) {
    return std::string();
  }
  const Result<std::string> bytes =
      ReadFile(fmt::format("{}/{}", info_folder, name), kMaxAnnotationBytes);
  if (!bytes.ok()) {
    return bytes.error().code == Code::kNotFound ? Result(std::string()) : bytes;
  }
  return DecodeText(*bytes);
}

}  // namespace tandem::agent
