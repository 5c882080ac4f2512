#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "common/clock.h"
#include "common/result.h"
#include "common/unique_fd.h"

namespace tandem::offline {

// Where completions go. What it held before stays until the first is written.
class OutputFile {
 public:
  // "-" is standard output, and for `input` standard input. It refuses to replace the input.
  static Result<OutputFile> Open(const std::string& path, const std::string& input);

  void AddLine(std::string_view line);
  // Writes as much of what has been added as the reader takes by the deadline.
  Status Flush(TimePoint deadline);

  [[nodiscard]] bool is_behind() const { return !unwritten_.empty(); }
  [[nodiscard]] size_t lines_written() const { return lines_written_; }

 private:
  OutputFile(UniqueFd file, std::string name) : file_(std::move(file)), name_(std::move(name)) {}

  UniqueFd file_;
  std::string name_;
  bool must_empty_ = false;
  std::string unwritten_;
  size_t lines_written_ = 0;
};

}  // namespace tandem::offline
