#pragma once

#include <cstddef>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "common/result.h"

namespace tandem::kube {

enum class Change { kAdded, kModified, kDeleted, kBookmark };

using WatchHandler = std::function<void(Change change, nlohmann::json object)>;

// Twice the API server's limit on a request, which leaves room for status and managed fields.
inline constexpr size_t kMaxEventBytes = 6 << 20;

// Splits a watch's body, cut anywhere, into its events: one JSON document a line.
class WatchDecoder {
 public:
  explicit WatchDecoder(WatchHandler handler, size_t max_event_bytes = kMaxEventBytes);

  // An ERROR event comes back as its error. No more may be fed after any error.
  Status Feed(std::string_view part);

  // Call it at the end of the body, whose last event may lack its line end.
  Status Finish();

 private:
  Status Dispatch(std::string_view line);

  WatchHandler handler_;
  size_t max_event_bytes_;
  std::string unfinished_line_;
};

}  // namespace tandem::kube
