#include "agent/exchange/wire.h"

#include <optional>

namespace tandem::exchange {
namespace {

// Nothing if the kind is unknown.
std::optional<uint64_t> ValueCount(const Header& header) {
  switch (header.kind) {
    case Kind::kDense:
    case Kind::kSum:
      return uint64_t{header.width} * header.height;
    case Kind::kRows:
      return uint64_t{header.width} * header.number_count;
    case Kind::kOffer:
    case Kind::kGoAhead:
    case Kind::kFailure:
    case Kind::kLoss:
      return 0;
  }
  return std::nullopt;
}

}  // namespace

Message Parse(std::string_view bytes, Turn now) {
  if (bytes.size() < sizeof(Header)) {
    return {.header = {.step = now.step, .round = now.round},
            .defect = "a message that is shorter than a header"};
  }
  const auto header = ItemAt<Header>(bytes, 0);
  const std::string_view body = bytes.substr(sizeof header);
  const std::optional<uint64_t> value_count = ValueCount(header);
  if (!value_count) {
    return {.header = header, .defect = "a message of an unknown kind"};
  }
  const uint64_t number_bytes = uint64_t{header.number_count} * sizeof(uint32_t);
  const uint64_t value_bytes = *value_count * sizeof(float);
  // The first comparison rules out an overflow.
  if (*value_count > body.size() || number_bytes + value_bytes + header.text_bytes != body.size()) {
    return {.header = header, .defect = "a message that is truncated or too long for its header"};
  }
  return {.header = header,
          .numbers = body.substr(0, number_bytes),
          .values = body.substr(number_bytes, value_bytes),
          .text = body.substr(number_bytes + value_bytes)};
}

}  // namespace tandem::exchange
