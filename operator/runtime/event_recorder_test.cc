#include "operator/runtime/event_recorder.h"

#include <gtest/gtest.h>

#include "operator/kube/testing/scripted_server.h"

namespace tandem::runtime {
namespace {

class EventRecorderTest : public ::testing::Test {
 protected:
  bool Record(const std::string& uid, const std::string& reason = "Usual") {
    return recorder_.Record(
        {.resource = kube::kPods, .about = {.key = {"space", "a"}, .uid = uid}, .reason = reason});
  }

  kube::testing::ScriptedServer server_;
  kube::Client client_ = server_.MakeClient();
  TimePoint now_;
  EventRecorder recorder_{client_, "test", [this] { return now_; }};
};

TEST_F(EventRecorderTest, ANoisyObjectIsSlowedAndOthersAreNot) {
  for (int index = 0; index < EventRecorder::kBurst; ++index) {
    ASSERT_TRUE(Record("noisy"));
  }
  EXPECT_FALSE(Record("noisy"));
  EXPECT_TRUE(Record("quiet"));
  EXPECT_TRUE(Record("noisy", "Rare"));
  now_ += std::chrono::minutes(5);
  EXPECT_TRUE(Record("noisy"));
  EXPECT_FALSE(Record("noisy"));
}

TEST_F(EventRecorderTest, DropsEventsWhenFull) {
  for (size_t index = 0; index < EventRecorder::kMaxWaiting; ++index) {
    ASSERT_TRUE(Record(std::to_string(index)));
  }
  EXPECT_FALSE(Record("one-more"));
}

TEST_F(EventRecorderTest, AFailedEventDoesNotHoldUpTheNext) {
  server_.answers = {{"", 403}, {}};
  Record("first");
  Record("second");
  recorder_.Flush();
  ASSERT_EQ(server_.requests.size(), 2);
  EXPECT_NE(server_.requests[1].body.find("second"), std::string::npos);
}

}  // namespace
}  // namespace tandem::runtime
