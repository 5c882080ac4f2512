#include "operator/runtime/watcher.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "operator/kube/testing/scripted_server.h"
#include "operator/runtime/store.h"

namespace tandem::runtime {
namespace {

using namespace std::chrono_literals;
using kube::testing::Answer;
using ::testing::EndsWith;
using ::testing::HasSubstr;

constexpr const char* kExpired = R"({"kind": "Status", "reason": "Expired", "code": 410})";
constexpr const char* kFreshList = "/api/v1/pods?limit=100";

struct Item {
  kube::ObjectMeta meta;
};

std::string Event(std::string_view type, int version) {
  return fmt::format(
             R"({{"type": "{}", "object": {{"metadata": {{"name": "a", "resourceVersion": "{}"}}}}}})",
             type, version) +
         "\n";
}

Answer EmptyList() {
  return {R"({"metadata": {"resourceVersion": "5"}})"};
}

class WatcherTest : public ::testing::Test {
 protected:
  Duration Step(const Answer& answer) {
    server_.answers = {answer};
    return watcher_.Step();
  }

  // Takes a step that finds the server away.
  std::string NextTarget() {
    watcher_.Step();
    return server_.requests.back().target;
  }

  kube::testing::ScriptedServer server_;
  kube::Client client_ = server_.MakeClient();
  Store<Item> store_{[](const nlohmann::json& object) { return Item{kube::MetaOf(object)}; },
                     [](const kube::ObjectMeta& /*meta*/) {}};
  TimePoint now_;
  Watcher watcher_{client_, {.resource = kube::kPods}, store_, [this] { return now_; }};
};

TEST_F(WatcherTest, WatchesFromTheListAndResumesFromABookmark) {
  EXPECT_EQ(Step(EmptyList()), 0s);
  EXPECT_EQ(Step({Event("BOOKMARK", 9)}), 0s);
  const kube::Request watch = server_.requests.back();
  EXPECT_THAT(watch.target,
              EndsWith("allowWatchBookmarks=true&timeoutSeconds=290&resourceVersion=5"));
  EXPECT_EQ(watch.timeout, 295s);
  EXPECT_EQ(store_.size(), 0);
  EXPECT_THAT(NextTarget(), EndsWith("resourceVersion=9"));
}

TEST_F(WatcherTest, AMissingKindIsAnAnswerOnlyIfItIsOptional) {
  Step({"", 404});
  EXPECT_FALSE(store_.synced());
  watcher_.TolerateAbsence("pods are unknown");
  EXPECT_EQ(Step({"", 404}), Watcher::kAbsenceInterval);
  EXPECT_TRUE(store_.synced() && store_.absent());
  Step(EmptyList());
  EXPECT_FALSE(store_.absent());
}

TEST_F(WatcherTest, SoIsOneThatMayNotBeListed) {
  watcher_.TolerateAbsence("pods are unknown");
  EXPECT_GT(Step({"", 403}), 0s);
  EXPECT_TRUE(store_.synced() && store_.absent());
}

TEST_F(WatcherTest, ListsAgainAfterEitherFormOf410) {
  const Answer as_event = {fmt::format("{{\"type\": \"ERROR\", \"object\": {}}}\n", kExpired)};
  for (const Answer& gone : {Answer{kExpired, 410}, as_event}) {
    Step(EmptyList());
    Step(gone);
    EXPECT_EQ(NextTarget(), kFreshList);
  }
}

TEST_F(WatcherTest, StartsAListOverWhenItsTokenExpires) {
  server_.answers = {{R"({"metadata": {"resourceVersion": "5", "continue": "x"}, "items": [{}]})"},
                     {kExpired, 410}};
  watcher_.Step();
  EXPECT_FALSE(store_.synced());
  Step(EmptyList());
  EXPECT_EQ(server_.requests.back().target, kFreshList);
  EXPECT_EQ(store_.size(), 0);
}

TEST_F(WatcherTest, ResumesFromTheLastWholeEventAfterALostConnectionOrA429) {
  Step(EmptyList());
  Step({.body = Event("ADDED", 6) + R"({"type": "DELE)", .failure = Code::kUnavailable});
  Step({.body = "", .failure = Code::kDeadlineExceeded});
  Step({"", 429});
  EXPECT_THAT(NextTarget(), HasSubstr("resourceVersion=6"));
  EXPECT_EQ(store_.size(), 1);
}

TEST_F(WatcherTest, BacksOffFromWatchesThatEndAtOnceUntilAllIsWellForAWhile) {
  Step(EmptyList());
  for (const Duration base : {800ms, 1600ms, 3200ms, 6400ms, 12800ms, 25600ms, 30000ms, 30000ms}) {
    const Duration delay = Step({""});
    EXPECT_GE(delay, base);
    EXPECT_LT(delay, base * 2);
    now_ += delay;
  }
  now_ += 121s;
  EXPECT_LT(Step({""}), 1600ms);
}

}  // namespace
}  // namespace tandem::runtime
