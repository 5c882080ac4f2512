#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tandem::cli {

// The end of a child's output, kept to explain its death.
class ChildLog {
 public:
  explicit ChildLog(std::string name) : prefix_(std::move(name) + " | ") {}

  // Returns the lines that `bytes` completes, each after the child's name.
  std::string Append(std::string_view bytes);

  // The last few lines in that form, an unfinished one included.
  [[nodiscard]] std::string Tail() const;
  // The same without the name and the newlines.
  [[nodiscard]] std::vector<std::string> LastLines() const;

 private:
  std::string prefix_;
  std::string unfinished_;
  std::deque<std::string> last_lines_;
};

}  // namespace tandem::cli
