#include "common/json_mistake.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/lookalike.h"

namespace tandem {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// From "[json.exception.parse_error.101] PLACE: CONTEXT - CAUSE; last read: 'TEXT'", or from
// "[json.exception.out_of_range.406] CAUSE".
std::string_view CauseIn(std::string_view complaint) {
  constexpr std::string_view kBeforeCause = " - ";
  complaint = complaint.substr(0, complaint.find("; last read"));
  const size_t dash = complaint.find(kBeforeCause);
  return complaint.substr(dash == kNowhere ? complaint.find(' ') + 1 : dash + kBeforeCause.size());
}

// `rest` starts with the last byte that the parser read. Empty if there is nothing to add.
std::string Advice(std::string_view before, std::string_view rest, std::string_view cause) {
  if (cause.find("after backslash") != kNowhere) {
    return "write a backslash twice";
  }
  if (cause.starts_with("invalid string")) {
    return "";
  }
  for (const Lookalike& lookalike : kLookalikes) {
    if (rest.starts_with(lookalike.character)) {
      return fmt::format("this is {}", lookalike.advice);
    }
  }
  if (rest.starts_with('\'')) {
    return "JSON takes only double quotes";
  }
  if (rest.starts_with("//") || rest.starts_with("/*") || rest.starts_with('#')) {
    return "JSON has no comments, so remove this one";
  }
  if (rest.starts_with("```")) {
    return "this is a Markdown fence, so remove it";
  }
  const bool follows_comma = before.substr(0, before.find_last_not_of(" \t\n") + 1).ends_with(',');
  if (follows_comma && (rest.starts_with('}') || rest.starts_with(']'))) {
    return "remove the comma before it";
  }
  if (cause.starts_with("unexpected string") &&
      (cause.ends_with("'}'") || cause.ends_with("']'"))) {
    return "a comma may be missing before it";
  }
  return "";
}

}  // namespace

std::string PlaceIn(std::string_view text, size_t offset) {
  const std::string_view before = text.substr(0, offset);
  const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  const auto column =
      std::ranges::count_if(before.substr(before.rfind('\n') + 1), starts_character) + 1;
  if (text.find('\n') == kNowhere) {
    return fmt::format("column {}", column);
  }
  return fmt::format("line {}, column {}", std::ranges::count(before, '\n') + 1, column);
}

std::string DescribeJsonMistake(std::string_view text, size_t bytes_read,
                                std::string_view complaint) {
  // The parser counts the end of the input as a byte.
  const size_t offset = std::min(bytes_read - 1, text.size());
  const std::string_view cause = CauseIn(complaint);
  const std::string advice = Advice(text.substr(0, offset), text.substr(offset), cause);
  return fmt::format("{}: {}{}{}", PlaceIn(text, offset), cause, advice.empty() ? "" : "; ",
                     advice);
}

}  // namespace tandem
