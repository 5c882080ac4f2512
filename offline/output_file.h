#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "common/result.h"
#include "common/unique_fd.h"

namespace tandem::offline {

// Where completions go. What it held before stays until the first is written.
class OutputFile {
 public:
  // "-" is standard output, and for `input` standard input. It refuses to replace the input.
  static Result<OutputFile> Open(const std::string& path, const std::string& input);

  Status Write(std::string_view text);

 private:
  OutputFile(UniqueFd file, std::string name) : file_(std::move(file)), name_(std::move(name)) {}

  UniqueFd file_;
  std::string name_;
  bool must_empty_ = false;
};

}  // namespace tandem::offline
