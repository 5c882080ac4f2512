#include "agent/engine/vllm/event_stream.h"

#include <gmock/gmock.h>

namespace tandem::agent::vllm {
namespace {

const std::string kRole =
    "data: {\"choices\":[{\"delta\":{\"role\":\"assistant\",\"content\":\"\"},"
    "\"finish_reason\":null}]}\n\n";
const std::string kText = "data: {\"choices\":[{\"text\":\"a\",\"finish_reason\":\"length\"}]}\n\n";
const std::string kDone = "data: [DONE]\n\n";

TEST(EventStream, PassesWholeEventsHoweverTheyAreCut) {
  const std::string body = kRole + kText + kDone;
  for (size_t cut = 1; cut < body.size(); ++cut) {
    EventStream stream("{}");
    std::string events;
    ASSERT_TRUE(stream.Feed(body.substr(0, cut), events).ok());
    EXPECT_TRUE(events.empty() || events == kRole + kText) << events;
    ASSERT_TRUE(stream.Feed(body.substr(cut), events).ok());
    EXPECT_EQ(events, body);
    EXPECT_TRUE(stream.ended());
  }
}

TEST(EventStream, SendsNothingOfOneThatEndsWithoutAnAnswer) {
  std::string events;
  EXPECT_EQ(EventStream("{}").Feed(kRole + kDone, events).error().code, Code::kUnavailable);
  const std::string refusal = "data: {\"error\": {\"message\": \"too long\", \"code\": 400}}\n\n";
  const Error error = EventStream("{}").Feed(kRole + refusal, events).error();
  EXPECT_EQ(error.code, Code::kInvalidArgument);
  EXPECT_EQ(error.message, "too long");
  EXPECT_EQ(EventStream("{}").Feed("<html>\n\n", events).error().code, Code::kDataLoss);
  EXPECT_EQ(EventStream("{}").Feed("data: junk\n\n", events).error().code, Code::kDataLoss);
  EXPECT_EQ(EventStream("{}").Feed("", events).error().code, Code::kDataLoss);
  EXPECT_EQ(events, "");
}

TEST(FindFailure, TellsADroppedRequestFromAStopString) {
  const std::string answer = R"({"choices":[{"stop_reason":"recomputed"}]})";
  EXPECT_FALSE(FindFailure(answer, "{}").ok());
  EXPECT_TRUE(FindFailure(answer, R"({"stop": ["recomputed"]})").ok());
}

}  // namespace
}  // namespace tandem::agent::vllm
