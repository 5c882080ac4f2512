#include "common/http/request_reader.h"

#include <gtest/gtest.h>

namespace tandem::http {
namespace {

constexpr size_t kMaxBodyBytes = 1 << 20;
constexpr std::string_view kChunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";

// The body, or the refusal's status.
std::string Read(std::string_view bytes, size_t part_bytes) {
  RequestReader reader(kMaxBodyBytes);
  while (!bytes.empty() && !reader.is_done()) {
    const size_t count =
        bytes.copy(static_cast<char*>(reader.Prepare(part_bytes).data()), part_bytes);
    reader.Commit(count);
    bytes.remove_prefix(count);
    for (int stage = 0; stage < 2; ++stage) {
      if (const std::optional<Refusal> refusal = reader.Parse()) {
        return std::to_string(refusal->status);
      }
    }
  }
  return reader.is_done() ? reader.TakeBody() : "unfinished";
}

std::string Repeated(std::string_view text, int times) {
  std::string whole;
  for (int time = 0; time < times; ++time) {
    whole += text;
  }
  return whole;
}

class RequestReaderTest : public testing::TestWithParam<size_t> {};

TEST_P(RequestReaderTest, FieldsAreLimitedHoweverTheyAreCut) {
  // After a first line of 31 bytes, parts of 16 end just inside the next field.
  const std::string fields = Repeated("A: 12345678901\r\n", 3000);
  const std::string long_field = "A: " + std::string(66000, 'a') + "\r\n";
  for (const std::string& many : {fields, long_field}) {
    EXPECT_EQ(Read("GET /abcdefghijklmno HTTP/1.1\r\n" + many + "\r\n", GetParam()), "431");
    EXPECT_EQ(Read(std::string(kChunked) + "0\r\n" + many + "\r\n", GetParam()), "431");
  }
}

TEST_P(RequestReaderTest, ALargeHeaderAndManyChunksAreWithinTheLimit) {
  const std::string body(100000, 'b');
  const std::string head = "POST / HTTP/1.1\r\nA: " + std::string(32000, 'a') + "\r\n";
  EXPECT_EQ(Read(head + "Content-Length: 100000\r\n\r\n" + body, GetParam()), body);
  EXPECT_EQ(
      Read(std::string(kChunked) + Repeated("5\r\nbbbbb\r\n", 20000) + "0\r\n\r\n", GetParam()),
      body);
}

INSTANTIATE_TEST_SUITE_P(Parts, RequestReaderTest, testing::Values(16, 4096, 1 << 20));

}  // namespace
}  // namespace tandem::http
