#include "common/yaml/slips.h"

#include <fmt/core.h>
#include <yaml-cpp/exceptions.h>

#include <algorithm>
#include <sstream>

#include "common/lookalike.h"
#include "common/yaml/builder.h"

namespace tandem::yaml {
namespace {

bool EndsInCurlyQuote(std::string_view text) {
  return std::ranges::any_of(kLookalikes, [text](const Lookalike& lookalike) {
    return lookalike.kind == Lookalike::Kind::kQuote && text.ends_with(lookalike.character);
  });
}

bool HasContent(std::string_view line) {
  const std::size_t first = line.find_first_not_of(" \t");
  return first != std::string_view::npos && line[first] != '#';
}

// Empty if it finds none. A value or a comment may hold any character, so those are passed over.
std::string SlipIn(std::string_view line, int number) {
  if (line.starts_with("```")) {
    return fmt::format("; line {} is a Markdown fence, so remove it", number);
  }
  if (line.substr(0, line.find_first_not_of(" \t")).find('\t') != std::string_view::npos) {
    return fmt::format("; line {} is indented with a tab, so use spaces", number);
  }
  const std::string_view key = line.substr(0, std::min(line.find(": "), line.find('#')));
  for (const Lookalike& lookalike : kLookalikes) {
    if (key.find(lookalike.character) != std::string_view::npos) {
      return fmt::format("; line {} has {}", number, lookalike.advice);
    }
  }
  return "";
}

// The parser often trips only on the line with content that follows the slip.
std::string SlipNear(const std::string& text, int failing_line) {
  std::istringstream lines(text);
  std::string line;
  std::string slip;
  for (int number = 1; number <= failing_line && std::getline(lines, line); ++number) {
    if (number < failing_line ? HasContent(line) : slip.empty()) {
      slip = SlipIn(line, number);
    }
  }
  return slip;
}

}  // namespace

void RefuseLookalikesAround(std::string_view scalar) {
  for (const auto& [character, kind, advice] : kLookalikes) {
    const bool starts = scalar.starts_with(character);
    if ((kind == Lookalike::Kind::kSpace && (starts || scalar.ends_with(character))) ||
        (kind == Lookalike::Kind::kQuote && starts && EndsInCurlyQuote(scalar))) {
      throw Refusal(fmt::format("this {} with {}; to keep it, put the text in straight quotes",
                                starts ? "starts" : "ends", advice));
    }
  }
}

std::string LikelyCause(const std::string& text, const YAML::Exception& failure) {
  if (failure.msg == YAML::ErrorMsg::INVALID_HEX ||
      failure.msg.starts_with(YAML::ErrorMsg::INVALID_ESCAPE)) {
    return "; inside double quotes, write a backslash twice";
  }
  std::string slip = SlipNear(text, failure.mark.line + 1);
  if (slip.empty() &&
      (failure.msg == YAML::ErrorMsg::MAP_VALUE || failure.msg == YAML::ErrorMsg::END_OF_MAP)) {
    return "; check the indentation and the ': ' after the key, here and on the line before";
  }
  return slip;
}

}  // namespace tandem::yaml
