#include "agent/worker/split/kv_parts.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace tandem::worker::split {
namespace {

using testing::HasSubstr;

constexpr KvFormat kFormat = {
    .magic = 7, .streams = 3, .layers = 2, .head_size = 3, .heads = {1, 2}};

template <typename Number>
void Append(std::string& bytes, std::initializer_list<Number> numbers) {
  for (const Number number : numbers) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }
}

// Writes as llama.cpp does. A value tells its matrix, its column among all heads, and its position.
std::string State(const KvFormat& format, uint32_t slot, const std::vector<uint32_t>& positions) {
  const uint32_t cells = positions.size();
  const uint32_t width = format.heads.count * format.head_size;
  const uint32_t stream = format.streams > 1 ? slot : 0;
  std::string state;
  Append(state, {format.magic, slot, format.streams});
  state.append(4 * stream, '\0');
  Append(state, {cells});
  for (const uint32_t position : positions) {
    Append(state, {position, 1U, slot});
  }
  Append(state, {uint32_t{format.v_transposed}, format.layers});
  for (uint32_t matrix = 0; matrix < 2 * format.layers; ++matrix) {
    const bool transposed = format.v_transposed && matrix >= format.layers;
    Append(state, {1U, transposed ? 2 : 2 * width, transposed ? width : 0});
    for (uint32_t index = 0; index < cells * width; ++index) {
      const uint32_t cell = transposed ? index % cells : index / width;
      const uint32_t column = transposed ? index / cells : index % width;
      const uint32_t model_column = format.heads.first * format.head_size + column;
      Append(state, {static_cast<uint16_t>(matrix << 12 | model_column << 6 | positions[cell])});
    }
  }
  return state.append(4 * (format.streams - stream - 1), '\0');
}

template <typename T>
std::string ErrorOf(const Result<T>& result) {
  return result.ok() ? "none" : result.error().message;
}

TEST(KvParts, CarryAStateAcrossRandomLayoutsSlotsAndCellOrders) {
  std::mt19937 random(1);
  std::string state;
  for (int round = 0; round < 200; ++round) {
    SCOPED_TRACE(round);
    std::vector<uint32_t> in_order(random() % 20 + 1);
    std::iota(in_order.begin(), in_order.end(), 0);
    const auto format_for = [&](Range heads) {
      KvFormat format = kFormat;
      format.v_transposed = round % 2 == 0;
      format.streams = random() % 2 == 0 ? 1 : 3;
      format.heads = heads;
      return format;
    };

    std::string parts;
    const uint64_t senders_cut = random() % 4 + 1;
    for (const Range heads : {Range{0, senders_cut}, Range{senders_cut, 5 - senders_cut}}) {
      std::vector<uint32_t> cells = in_order;
      std::shuffle(cells.begin() + random() % cells.size(), cells.end(), random);
      const KvFormat format = format_for(heads);
      const uint32_t slot = random() % 3;
      parts += StateToParts(format, slot, State(format, slot, cells)).value();
    }
    const uint64_t part_bytes = KvPartBytes(kFormat, in_order.size());
    ASSERT_EQ(parts.size(), 5 * part_bytes);

    const uint64_t first = random() % 5;
    const KvFormat format = format_for({first, random() % (5 - first) + 1});
    const uint32_t slot = random() % 3;
    const std::string own = parts.substr(first * part_bytes, format.heads.count * part_bytes);
    ASSERT_EQ(ErrorOf(PartsToState(format, slot, own, in_order.size(), state)), "none");
    EXPECT_EQ(state, State(format, slot, in_order));
  }
}

std::string ImportError(const KvFormat& format, std::string_view parts, uint32_t tokens) {
  std::string state;
  return ErrorOf(PartsToState(format, 0, parts, tokens, state));
}

TEST(KvParts, AreRefusedUnlessTheyFitExactly) {
  const std::string parts = SampleParts(kFormat, 4);
  ASSERT_EQ(ImportError(kFormat, parts, 4), "none");
  EXPECT_EQ(ImportError(kFormat, parts, 5),
            "the KV has 208 bytes, but 5 tokens take 128 for each of 2 heads");
  EXPECT_THAT(ImportError(kFormat, parts.substr(1), 4), HasSubstr("has 207 bytes"));
  EXPECT_THAT(ImportError(kFormat, parts + "x", 4), HasSubstr("has 209 bytes"));
  EXPECT_THAT(ImportError(kFormat, SampleParts(kFormat, 0), 0), HasSubstr("0 tokens"));

  KvFormat other = kFormat;
  other.v_transposed = true;
  EXPECT_THAT(ImportError(other, parts, 4), HasSubstr("deterministic"));
  other.heads.first = 0;
  EXPECT_THAT(ImportError(other, parts, 4), HasSubstr("head 1 in the place of head 0"));
}

TEST(KvParts, AreNotMadeOfAStateInAnotherLayout) {
  const std::string state = State(kFormat, 1, {0, 1, 2});
  for (size_t size = 0; size < state.size(); ++size) {
    EXPECT_FALSE(StateToParts(kFormat, 1, state.substr(0, size)).ok()) << size;
  }
  KvFormat other = kFormat;
  other.v_transposed = true;
  EXPECT_THAT(ErrorOf(StateToParts(other, 1, state)), HasSubstr("headers differ"));
  EXPECT_THAT(ErrorOf(StateToParts(kFormat, 1, State(kFormat, 1, {0, 1, 1}))),
              HasSubstr("cell 2 of 3 has position 1"));
  EXPECT_THAT(ErrorOf(StateToParts(kFormat, 1, State(kFormat, 1, {0, 3, 1}))),
              HasSubstr("cell 1 of 3 has position 3"));
}

}  // namespace
}  // namespace tandem::worker::split
