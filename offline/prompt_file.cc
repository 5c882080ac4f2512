#include "offline/prompt_file.h"

#include <unistd.h>

#include "common/files.h"
#include "common/text.h"

namespace tandem::offline {
namespace {

// JSON starts with an ASCII character, which UTF-16 pairs with a zero.
bool IsWide(std::string_view bytes) {
  constexpr size_t kMarkAndCharacter = 4;
  return bytes.substr(0, kMarkAndCharacter).find('\0') != std::string_view::npos;
}

Result<std::vector<Line>> Split(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::vector<Line> lines;
  for (size_t number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    std::string_view line = text.substr(0, end);
    text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
    // Files that were joined may have one on any line.
    if (line.starts_with(kByteOrderMark)) {
      line.remove_prefix(kByteOrderMark.size());
    }
    if (line.find_first_not_of(" \t") != std::string_view::npos) {
      lines.push_back({number, lines.size(), std::string(line)});
    }
  }
  if (!lines.empty() && lines.front().text.starts_with('[') && lines.back().text.ends_with(']')) {
    return Error{Code::kInvalidArgument,
                 "it is one JSON array; put each object on a line of its own, as jq -c '.[]' does"};
  }
  return lines;
}

}  // namespace

Result<std::vector<Line>> SplitLines(std::string_view bytes) {
  if (!IsWide(bytes)) {
    return Split(bytes);
  }
  TANDEM_ASSIGN_OR_RETURN(const std::string text, DecodeText(bytes));
  return Split(text);
}

Result<std::vector<Line>> ReadPromptFile(const std::string& path) {
  const std::string name = path == "-" ? "standard input" : path;
  TANDEM_ASSIGN_OR_RETURN(
      const std::string bytes,
      path == "-" ? ReadToEnd(STDIN_FILENO, name, kMaxInputBytes) : ReadFile(path, kMaxInputBytes));
  Result<std::vector<Line>> lines = SplitLines(bytes);
  return lines.ok() ? lines : lines.error().Within(name);
}

}  // namespace tandem::offline
