#include "operator/kube/watch_decoder.h"

#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "operator/kube/fields.h"
#include "operator/kube/nesting.h"
#include "operator/kube/status_error.h"

namespace tandem::kube {

WatchDecoder::WatchDecoder(WatchHandler handler, size_t max_event_bytes)
    : handler_(std::move(handler)), max_event_bytes_(max_event_bytes) {}

Status WatchDecoder::Feed(std::string_view part) {
  while (true) {
    const size_t line_end = part.find('\n');
    const std::string_view piece = part.substr(0, line_end);
    if (unfinished_line_.size() + piece.size() > max_event_bytes_) {
      return Error{Code::kResourceExhausted,
                   "a watch event is larger than " + std::to_string(max_event_bytes_) + " bytes"};
    }
    unfinished_line_ += piece;
    if (line_end == std::string_view::npos) {
      return {};
    }
    TANDEM_RETURN_IF_ERROR(Finish());
    part.remove_prefix(line_end + 1);
  }
}

Status WatchDecoder::Finish() {
  return Dispatch(std::exchange(unfinished_line_, {}));
}

Status WatchDecoder::Dispatch(std::string_view line) {
  static const std::map<std::string, Change> changes = {{"ADDED", Change::kAdded},
                                                        {"MODIFIED", Change::kModified},
                                                        {"DELETED", Change::kDeleted},
                                                        {"BOOKMARK", Change::kBookmark}};
  if (line.find_first_not_of(" \r") == std::string_view::npos) {
    return {};
  }
  TANDEM_ASSIGN_OR_RETURN(nlohmann::json event, ParseAnswer(line));
  const std::string type = TextAt(event, {"type"});
  if (type == "ERROR") {
    return ErrorFromStatus(At(event, {"object"}));
  }
  const auto change = changes.find(type);
  if (change == changes.end() || TextAt(event, {"object", "metadata", "resourceVersion"}).empty()) {
    return Error{Code::kDataLoss, "a watch event lacks a known type or a resource version"};
  }
  handler_(change->second, std::move(event["object"]));
  return {};
}

}  // namespace tandem::kube
