#include "agent/engine/vllm/event_stream.h"

#include <fmt/core.h>

#include "agent/engine/external/answers.h"
#include "agent/engine/external/json_text.h"

// vLLM writes JSON without spaces, and a quote inside a string is escaped, so searching for a key
// cannot find a model's text.
namespace tandem::agent::vllm {
namespace {

constexpr std::string_view kEventEnd = "\n\n";

bool Has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// A chat's role, and the usage, come even if nothing was computed.
bool IsBookkeeping(std::string_view event) {
  return Has(event, R"("delta":{"role":"assistant","content":""})") ||
         Has(event, R"("choices":[])");
}

}  // namespace

Error TooLong() {
  return {Code::kInvalidArgument,
          fmt::format("the answer, or one event of it, is longer than {} bytes", kMaxAnswerBytes)};
}

Status FindFailure(std::string_view answer, std::string_view request) {
  if (answer.starts_with(R"(data: {"error")")) {
    const std::string_view body = answer.substr(answer.find('{'));
    const nlohmann::json code = FieldOf(FieldOf(ParseOrNull(body), "error"), "code");
    return RefusalOf(kName, code.is_number_unsigned() ? code.get<int>() : 500, body);
  }
  // Otherwise this answer would look complete. A stop string of that word reads the same.
  if (Has(answer, R"("stop_reason":"recomputed")") && !Has(request, R"("recomputed")")) {
    return Error{Code::kUnavailable, "vLLM dropped the request for want of memory"};
  }
  return {};
}

Status EventStream::Feed(std::string_view part, std::string& events) {
  if (part.empty()) {
    return Error{Code::kDataLoss,
                 fmt::format("the stream ended before its last event, {} bytes into one",
                             unfinished_.size())};
  }
  size_t searched = unfinished_.empty() ? 0 : unfinished_.size() - 1;
  unfinished_ += part;
  for (size_t end = 0;
       !ended_ && (end = unfinished_.find(kEventEnd, searched)) != std::string::npos;) {
    const size_t size = end + kEventEnd.size();
    TANDEM_RETURN_IF_ERROR(Take(std::string_view(unfinished_).substr(0, size), events));
    unfinished_.erase(0, size);
    searched = 0;
  }
  if (unfinished_.size() + held_.size() > kMaxAnswerBytes) {
    return TooLong();
  }
  return {};
}

Status EventStream::Take(std::string_view event, std::string& events) {
  TANDEM_RETURN_IF_ERROR(CheckAnswer(event, /*stream=*/true));
  TANDEM_RETURN_IF_ERROR(FindFailure(event, request_));
  has_finish_reason_ = has_finish_reason_ || Has(event, R"("finish_reason":")");
  if (event == kLastEvent && !has_finish_reason_) {
    return Error{Code::kUnavailable,
                 "vLLM ended the stream without a finish reason, as when it cannot load the KV"};
  }
  ended_ = event == kLastEvent;
  has_begun_ = has_begun_ || has_finish_reason_ || !IsBookkeeping(event);
  held_ += event;
  if (has_begun_) {
    events += std::exchange(held_, {});
  }
  return {};
}

}  // namespace tandem::agent::vllm
