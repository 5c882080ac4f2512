#include "operator/cli/child_log.h"

#include <cstddef>

namespace tandem::cli {
namespace {

constexpr std::size_t kKeptLines = 5;
// A longer line is broken in two.
constexpr std::size_t kMaxLineBytes = 4096;

}  // namespace

std::string ChildLog::Append(std::string_view bytes) {
  std::string completed;
  for (const char letter : bytes) {
    if (letter != '\n') {
      unfinished_ += letter;
    }
    if (letter == '\n' || unfinished_.size() == kMaxLineBytes) {
      completed += last_lines_.emplace_back(prefix_ + std::exchange(unfinished_, "") + "\n");
      if (last_lines_.size() > kKeptLines) {
        last_lines_.pop_front();
      }
    }
  }
  return completed;
}

std::string ChildLog::Tail() const {
  std::string tail;
  for (const std::string& line : last_lines_) {
    tail += line;
  }
  return unfinished_.empty() ? tail : tail + prefix_ + unfinished_ + "\n";
}

}  // namespace tandem::cli
