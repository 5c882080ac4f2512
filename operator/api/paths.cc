#include "operator/api/paths.h"

#include <algorithm>
#include <cctype>

#include "operator/api/names.h"

namespace tandem::api {

std::string ReadLine(Fields& fields, std::string_view key, std::size_t max_length) {
  std::string text = fields.Text(key, max_length).value_or("");
  if (std::ranges::any_of(text, [](unsigned char letter) { return std::iscntrl(letter) != 0; })) {
    fields.Fail(key, Quote(text) + " has a line break or another control character; remove it");
  }
  return text;
}

bool ClimbsOut(const std::filesystem::path& path) {
  return std::find(path.begin(), path.end(), "..") != path.end();
}

std::string Normalized(const std::filesystem::path& path) {
  std::filesystem::path normal;
  for (const auto& part : path) {
    if (!part.empty() && part != ".") {
      normal /= part;
    }
  }
  return normal;
}

bool IsWithin(const std::filesystem::path& path, const std::filesystem::path& folder) {
  const std::string inner = Normalized(path);
  const std::string outer = Normalized(folder);
  return !ClimbsOut(path) && (inner == outer || inner.starts_with(outer + "/"));
}

}  // namespace tandem::api
