#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "common/process.h"
#include "common/unique_fd.h"

namespace tandem::worker {

// A child process that answers each line of JSON on its standard input with one on its standard
// output. Work that a prompt could crash or stall runs in one, so that only that request fails.
//
// One lasting thread uses this: the child dies with the thread that started it.
class Helper {
 public:
  // `name` is for errors, as in "the tokenizer".
  Helper(std::string name, std::vector<std::string> command);

  // Starts the child unless it is running. Call does this too.
  Status Start();

  // The reply's `field`. The error is kInvalidArgument if the request is to blame: the reply is
  // {"error": ...}, or the child overflowed its stack or ran out of time on it.
  Result<nlohmann::json> Call(const nlohmann::json& request, const char* field, TimePoint deadline);

 private:
  Status SendLine(std::string_view line, TimePoint deadline);
  Result<std::string> ReceiveLine(TimePoint deadline);
  // Ends the child, whose late reply would be taken for the next request's, and says what went
  // wrong.
  Error Abandon(const Error& cause, TimePoint deadline);

  std::string name_;
  std::vector<std::string> command_;
  std::optional<ChildProcess> child_;
  UniqueFd socket_;
};

}  // namespace tandem::worker
