#include "operator/kube/status_error.h"

#include <nlohmann/json.hpp>

#include "common/text.h"
#include "operator/kube/fields.h"

namespace tandem::kube {
namespace {

constexpr size_t kMaxMessageBytes = 2000;
constexpr size_t kMaxForeignBodyBytes = 200;

Code CodeOfHttpStatus(int64_t status) {
  switch (status) {
    case 401:
      return Code::kUnauthenticated;
    case 403:
      return Code::kPermissionDenied;
    case 404:
      return Code::kNotFound;
    case 409:
      return Code::kAborted;
    case 410:
      return Code::kOutOfRange;
    case 429:
    case 502:
    case 503:
      return Code::kUnavailable;
    case 408:
    case 504:
      return Code::kDeadlineExceeded;
    default:
      return status >= 400 && status < 500 ? Code::kInvalidArgument : Code::kInternal;
  }
}

Code CodeOfStatus(const nlohmann::json& status) {
  const std::string reason = TextAt(status, {"reason"});
  if (reason == "AlreadyExists") {
    return Code::kAlreadyExists;
  }
  if (reason == "Expired" || reason == "Gone") {
    return Code::kOutOfRange;
  }
  for (const nlohmann::json& cause : At(status, {"details", "causes"})) {
    if (TextAt(cause, {"reason"}) == "ResourceVersionTooLarge") {
      return Code::kOutOfRange;
    }
  }
  return CodeOfHttpStatus(NumberAt(status, {"code"}));
}

}  // namespace

Error ErrorFromStatus(const nlohmann::json& status) {
  std::string message = TextAt(status, {"message"});
  if (message.empty()) {
    message = "HTTP " + std::to_string(NumberAt(status, {"code"}));
  }
  return {CodeOfStatus(status), Abbreviate(message, kMaxMessageBytes)};
}

Error ErrorFromResponse(int http_status, std::string_view body) {
  if (auto status = ParseObject(body); status.ok() && TextAt(*status, {"kind"}) == "Status") {
    (*status)["code"] = http_status;
    return ErrorFromStatus(*status);
  }
  const std::string_view text = body.substr(0, body.find_last_not_of("\r\n ") + 1);
  return {CodeOfHttpStatus(http_status),
          "HTTP " + std::to_string(http_status) + ": " + Abbreviate(text, kMaxForeignBodyBytes)};
}

}  // namespace tandem::kube
