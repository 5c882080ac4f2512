#include "router/openai/api_error.h"

#include <fmt/core.h>

#include "common/text.h"
#include "router/openai/json_text.h"

namespace tandem::router {
namespace {

// A message may quote the request.
constexpr size_t kMaxTextBytes = 2000;

std::string QuotedOrNull(const std::string& text) {
  return text.empty() ? "null" : Quoted(Abbreviate(text, kMaxTextBytes));
}

const char* TypeOf(int status) {
  if (status == 429) {
    return "rate_limit_error";
  }
  return status < 500 ? "invalid_request_error" : "server_error";
}

}  // namespace

ApiError ApiError::From(const Error& error) {
  switch (error.code) {
    case Code::kInvalidArgument:
      return {.status = 400, .message = error.message};
    case Code::kOutOfRange:
      return {.status = 400, .message = error.message, .code = "context_length_exceeded"};
    case Code::kNotFound:
      return {.status = 404, .message = error.message, .param = "model", .code = "model_not_found"};
    // Not a 5xx, which clients and gateways would send again, to kill more ranks.
    case Code::kAborted:
      return {.status = 422, .message = error.message, .code = "request_kills_ranks"};
    case Code::kResourceExhausted:
      return {.status = 429, .message = error.message, .code = "overloaded"};
    case Code::kUnavailable:
    case Code::kCancelled:
    case Code::kFailedPrecondition:
      return {.status = 503, .message = error.message, .code = "unavailable"};
    case Code::kDeadlineExceeded:
      return {.status = 504, .message = error.message, .code = "timeout"};
    default:
      return {.status = 500, .message = error.message};
  }
}

std::string ApiError::ToJson() const {
  return fmt::format(R"({{"error":{{"message":{},"type":"{}","param":{},"code":{}}}}})",
                     QuotedOrNull(message), TypeOf(status), QuotedOrNull(param),
                     QuotedOrNull(code));
}

http::Response ApiError::ToResponse() const {
  http::Response response{.status = status, .content_type = "application/json", .body = ToJson()};
  if (status == 429 || status == 503) {
    response.headers.emplace_back("Retry-After", "1");
  }
  return response;
}

}  // namespace tandem::router
