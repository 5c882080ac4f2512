#include "agent/engine/mindie/records.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "agent/engine/external/answers.h"
#include "agent/engine/external/json_text.h"

namespace tandem::agent::mindie {
namespace {

// In the order of Record::Kind.
constexpr std::array<std::string_view, 4> kKeys = {"data", "lastData", "error", "retry"};
constexpr size_t kMaxRequestIdBytes = 1024;

bool IsWord(std::string_view text) {
  return !text.empty() &&
         std::ranges::all_of(text, [](unsigned char letter) { return std::isalpha(letter) != 0; });
}

Error Garbled(std::string_view item) {
  return {Code::kDataLoss,
          fmt::format("its results are garbled, in an item of {} bytes", item.size())};
}

}  // namespace

Status RecordReader::Feed(std::string_view part, std::vector<Record>& records) {
  for (size_t end = 0; (end = part.find('\0')) != std::string_view::npos;) {
    unfinished_ += part.substr(0, end);
    part.remove_prefix(end + 1);
    TANDEM_RETURN_IF_ERROR(Take(std::exchange(unfinished_, {}), records));
  }
  unfinished_ += part;
  if (unfinished_.size() > kMaxAnswerBytes) {
    return Error{Code::kDataLoss, fmt::format("a result is longer than {} bytes", kMaxAnswerBytes)};
  }
  return {};
}

Status RecordReader::Take(std::string_view item, std::vector<Record>& records) {
  if (item.empty()) {
    return {};
  }
  const size_t colon = item.find(':');
  const std::string_view key = item.substr(0, colon);
  if (colon == std::string_view::npos || !IsWord(key)) {
    return Garbled(item);
  }
  const std::string_view value = item.substr(colon + 1);
  if (key == "close") {
    return Error{Code::kUnavailable, "it closed its results: " + Excerpt(value)};
  }
  if (key == "reqId") {
    request_id_ = value;
    return value.size() > kMaxRequestIdBytes ? Garbled(item) : Status();
  }
  const auto* const known = std::ranges::find(kKeys, key);
  // The keep-alive, and whatever later releases add.
  if (known == kKeys.end()) {
    return {};
  }
  if (!request_id_) {
    return Garbled(item);
  }
  records.push_back({*std::exchange(request_id_, std::nullopt),
                     static_cast<Record::Kind>(known - kKeys.begin()), std::string(value)});
  return {};
}

}  // namespace tandem::agent::mindie
