#include "agent/worker/chat_renderer.h"

#include <gmock/gmock.h>

namespace tandem::worker {
namespace {

using testing::HasSubstr;

// The helpers here are shell doubles that misbehave. The end-to-end tests use the real one.
std::string FailureOf(const std::string& script, Duration timeout = std::chrono::seconds(60)) {
  return ChatRenderer({"sh", "-c", script}, {.source = "x"}, timeout).Render({}).error().message;
}

TEST(ChatRenderer, GivesUpOnATemplateThatNeverEnds) {
  EXPECT_THAT(FailureOf("sleep 600", std::chrono::milliseconds(10)), HasSubstr("in time"));
}

TEST(ChatRenderer, ReportsAHelperThatExitsOrBabbles) {
  EXPECT_THAT(FailureOf("read -r line"), HasSubstr("it exited"));
  EXPECT_THAT(FailureOf("read -r line; echo nonsense"), HasSubstr("malformed reply"));
}

TEST(ChatRenderer, NamesAMissingHelper) {
  ChatRenderer renderer({"no-such-helper"}, {.source = "x"}, std::chrono::seconds(60));
  EXPECT_THAT(renderer.Render({}).error().message, HasSubstr("cannot start no-such-helper"));
}

}  // namespace
}  // namespace tandem::worker
