#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace tandem::offline {

inline constexpr size_t kMaxInputBytes = size_t{1} << 30;

struct Line {
  // From 1, as an editor shows it.
  size_t number = 0;
  // From 0, among those that are not blank.
  size_t index = 0;
  std::string text;
};

// The lines that are not blank, however the file was saved. One that is not UTF-8 is kept as it
// is, to fail alone.
Result<std::vector<Line>> SplitLines(std::string_view bytes);

// "-" is standard input.
Result<std::vector<Line>> ReadPromptFile(const std::string& path);

}  // namespace tandem::offline
