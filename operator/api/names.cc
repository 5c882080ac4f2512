#include "operator/api/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <nlohmann/json.hpp>
#include <numeric>
#include <regex>
#include <vector>

#include "common/text.h"

namespace tandem::api {
namespace {

// The length is checked first because std::regex recurses on each character.
bool Matches(std::string_view text, std::size_t max_length, const std::regex& pattern) {
  return text.size() <= max_length && std::regex_match(text.begin(), text.end(), pattern);
}

bool SameLetter(unsigned char left, unsigned char right) {
  return std::tolower(left) == std::tolower(right);
}

// Levenshtein distance, blind to case.
std::size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (SameLetter(letter, to[i - 1]) ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

bool IsDnsLabel(std::string_view text) {
  static const std::regex kPattern("[a-z0-9]([-a-z0-9]*[a-z0-9])?");
  return Matches(text, 63, kPattern);
}

bool IsDnsSubdomain(std::string_view text) {
  static const std::regex kPattern(
      "[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*");
  return Matches(text, 253, kPattern);
}

bool IsQualifiedName(std::string_view text) {
  if (const std::size_t slash = text.find('/'); slash != std::string_view::npos) {
    if (!IsDnsSubdomain(text.substr(0, slash))) {
      return false;
    }
    text.remove_prefix(slash + 1);
  }
  return !text.empty() && IsLabelValue(text);
}

bool IsLabelValue(std::string_view text) {
  static const std::regex kPattern("([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?");
  return Matches(text, 63, kPattern);
}

bool IsVariableName(std::string_view text) {
  static const std::regex kPattern("[A-Za-z_][A-Za-z0-9_]*");
  return Matches(text, 253, kPattern);
}

bool IsHubRepository(std::string_view text) {
  static const std::regex kPattern(R"((\w[-\w.]*/)?\w[-\w.]*)");
  return Matches(text, 253, kPattern);
}

std::optional<std::string_view> Closest(std::string_view word,
                                        std::span<const std::string_view> candidates) {
  std::optional<std::string_view> closest;
  std::size_t distance_to_beat = word.size() <= 3 ? 2 : 3;
  for (const std::string_view candidate : candidates) {
    if (word.size() >= candidate.size() + distance_to_beat) {
      continue;
    }
    if (const std::size_t distance = EditDistance(word, candidate); distance < distance_to_beat) {
      closest = candidate;
      distance_to_beat = distance;
    }
  }
  return closest;
}

std::string Suggest(std::string_view word, std::span<const std::string_view> candidates) {
  if (const auto closest = Closest(word, candidates)) {
    return fmt::format("did you mean \"{}\"?", *closest);
  }
  return fmt::format("use one of: {}", fmt::join(candidates, ", "));
}

std::string Quote(std::string_view text) {
  constexpr std::size_t kShown = 80;
  static const std::regex kNoBreakSpace("\u00a0");
  const std::string quoted = nlohmann::json(Abbreviate(text, kShown)).dump();
  // It would look like a plain space, and so hide the mistake.
  return std::regex_replace(quoted, kNoBreakSpace, "\\u00a0");
}

}  // namespace tandem::api
