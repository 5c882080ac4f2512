#pragma once

#include <string>
#include <string_view>

#include "common/result.h"

namespace tandem::agent::vllm {

inline constexpr std::string_view kName = "vLLM";

// The failure that an event, or a whole answer, tells of although its status was 200.
Status FindFailure(std::string_view answer, std::string_view request);

Error TooLong();

// Checks a streamed answer, and gives it on in whole events, so that an error can always follow.
class EventStream {
 public:
  // The request's body must outlive this.
  explicit EventStream(std::string_view request) : request_(request) {}

  // Adds to `events` what may go to the client, even if it then fails. An empty `part` is the end
  // of the body.
  Status Feed(std::string_view part, std::string& events);

  [[nodiscard]] bool ended() const { return ended_; }

 private:
  Status Take(std::string_view event, std::string& events);

  const std::string_view request_;
  std::string unfinished_;
  // Events without text are held until one with text, since until then the request can be tried
  // again.
  std::string held_;
  bool has_begun_ = false;
  bool has_finish_reason_ = false;
  bool ended_ = false;
};

}  // namespace tandem::agent::vllm
