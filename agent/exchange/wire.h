#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

// What the ranks of a group say to each other. See docs/worker-protocol.md.
namespace tandem::exchange {

// Which sum a message belongs to.
struct Turn {
  uint64_t step = 0;
  // The sums that the step has completed.
  uint32_t round = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with zero.
  std::strong_ordering operator<=>(const Turn&) const = default;
};

enum class Kind : uint32_t {
  // From a member: its term, whole or as some rows.
  kDense = 1,
  kRows = 2,
  // A member asks before it sends a large term, and the root answers once it is sure to read it.
  kOffer = 3,
  kGoAhead = 4,
  kSum = 5,
  // Either way: the step has failed.
  kFailure = 6,
  // From the root: the group has lost the listed ranks. It holds whatever the turn.
  kLoss = 7,
};

// Followed by the numbers, the values and the text.
struct Header {
  uint64_t step = 0;
  uint32_t round = 0;
  Kind kind{};
  uint32_t width = 0;
  uint32_t height = 0;
  // Of rows in kRows, of ranks in kLoss.
  uint32_t number_count = 0;
  // A tensor's name, or a reason.
  uint16_t text_bytes = 0;
  // A Code, in kFailure.
  uint16_t code = 0;
};

static_assert(sizeof(Header) == 32 && offsetof(Header, kind) == 12 &&
              offsetof(Header, number_count) == 24 && offsetof(Header, code) == 30);

inline constexpr size_t kMaxTextBytes = 1024;

// Views of bytes that lie elsewhere.
struct Message {
  // When sending, its turn and its counts are filled in.
  Header header;
  std::string_view numbers;
  std::string_view values;
  std::string_view text;
  // Why the bytes are no message, or empty.
  std::string_view defect;

  [[nodiscard]] Turn turn() const { return {header.step, header.round}; }
  [[nodiscard]] bool Is(Kind kind) const { return defect.empty() && header.kind == kind; }
};

// Bytes too few for a header count as a defective message of the turn `now`.
Message Parse(std::string_view bytes, Turn now);

template <typename T>
std::string_view AsBytes(std::span<T> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

template <typename T>
T ItemAt(std::string_view bytes, size_t index) {
  T item;
  std::memcpy(&item, bytes.data() + index * sizeof item, sizeof item);
  return item;
}

}  // namespace tandem::exchange
