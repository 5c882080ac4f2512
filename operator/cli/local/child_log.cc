#include "operator/cli/local/child_log.h"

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
      completed += prefix_ + last_lines_.emplace_back(std::exchange(unfinished_, "")) + "\n";
      if (last_lines_.size() > kKeptLines) {
        last_lines_.pop_front();
      }
    }
  }
  return completed;
}

std::string ChildLog::Tail() const {
  std::string tail;
  for (const std::string& line : LastLines()) {
    tail += prefix_ + line + "\n";
  }
  return tail;
}

std::vector<std::string> ChildLog::LastLines() const {
  std::vector<std::string> lines(last_lines_.begin(), last_lines_.end());
  if (!unfinished_.empty()) {
    lines.push_back(unfinished_);
  }
  return lines;
}

}  // namespace tandem::cli
