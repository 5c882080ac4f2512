#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace tandem::agent::mindie {

// What a decode server says of one request on its /dresult connection.
struct Record {
  enum class Kind { kData, kLastData, kError, kRetry };

  std::string request_id;
  Kind kind = Kind::kData;
  std::string value;

  bool operator==(const Record&) const = default;
};

// Reads that connection's body, which is KEY:VALUE items that each end with a NUL, however it is
// cut into parts.
class RecordReader {
 public:
  // Adds the records that `part` completes, even if it then fails. kUnavailable means that the
  // server has closed the stream, and kDataLoss that it is garbled.
  Status Feed(std::string_view part, std::vector<Record>& records);

 private:
  Status Take(std::string_view item, std::vector<Record>& records);

  std::string unfinished_;
  // That of the next record.
  std::optional<std::string> request_id_;
};

}  // namespace tandem::agent::mindie
