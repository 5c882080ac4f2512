#include "operator/kube/client.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "operator/kube/fields.h"
#include "operator/kube/testing/scratch_folder.h"
#include "operator/kube/testing/scripted_server.h"

namespace tandem::kube {
namespace {

using nlohmann::json;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class ClientTest : public ::testing::Test {
 protected:
  Error Failure(int status, const std::string& body) {
    server_.answers = {{body, status}};
    return client_.Get(kPods, pod_.key).error();
  }

  const ObjectMeta pod_{.key = {"space", "pod"}, .uid = "u1", .resource_version = "7"};
  testing::ScriptedServer server_;
  Client client_ = server_.MakeClient();
};

TEST_F(ClientTest, ListsPastAnEmptyPageUntilTheTokenEnds) {
  server_.answers = {
      {R"({"metadata": {"resourceVersion": "9", "continue": "a+/="}, "items": [1]})"},
      {R"({"metadata": {"resourceVersion": "9", "continue": "b"}, "items": null})"},
      {R"({"metadata": {"resourceVersion": "9"}, "items": [2]})"}};
  std::vector<int> items;
  const auto collect = [&](const json& item) { items.push_back(item); };
  EXPECT_EQ(*client_.List({.resource = kPods, .label_selector = "a/b=c"}, collect), "9");
  EXPECT_THAT(items, ElementsAre(1, 2));
  EXPECT_EQ(server_.requests[1].target,
            "/api/v1/pods?limit=100&continue=a%2B%2F%3D&labelSelector=a%2Fb%3Dc");
}

TEST_F(ClientTest, TellsFailuresApartByReason) {
  EXPECT_EQ(Failure(409, R"({"kind": "Status", "reason": "AlreadyExists"})").code,
            Code::kAlreadyExists);
  EXPECT_EQ(Failure(409, R"({"kind": "Status", "reason": "Conflict"})").code, Code::kAborted);
  EXPECT_EQ(Failure(504, R"({"kind": "Status",
                             "details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}})")
                .code,
            Code::kOutOfRange);
  EXPECT_EQ(Failure(403, R"({"kind": "Status", "message": "over quota"})").message, "over quota");
  EXPECT_EQ(Failure(502, "<html>\n").message, "HTTP 502: <html>");
  EXPECT_EQ(Failure(200, "<html>").code, Code::kDataLoss);
}

TEST_F(ClientTest, ObeysRetryAfterTenTimes) {
  server_.answers = {{"", 429, "0"}, {"", 503, "0"}, {}};
  EXPECT_TRUE(client_.Create(kPods, json::object()).ok());

  server_.requests.clear();
  server_.answers.assign(20, {"", 429, "0"});
  EXPECT_EQ(client_.Get(kPods, pod_.key).error().code, Code::kUnavailable);
  EXPECT_EQ(server_.requests.size(), 11);
}

TEST_F(ClientTest, AsksBeforeEachAttemptAtAWriteAndNeverBeforeARead) {
  Client client(std::make_unique<testing::ScriptedTransport>(server_), {},
                {.may_write = [this] { return server_.requests.empty(); }});
  server_.answers = {{"", 429, "0"}, {}};
  EXPECT_EQ(client.Delete(kPods, pod_).error().code, Code::kCancelled);
  EXPECT_EQ(server_.requests.size(), 1);
  EXPECT_TRUE(client.Get(kPods, pod_.key).ok());
}

TEST_F(ClientTest, WithATimeoutOfItsOwnItDoesNotWaitToRetry) {
  const Duration timeout = std::chrono::seconds(5);
  Client client(std::make_unique<testing::ScriptedTransport>(server_), {}, {.timeout = timeout});
  server_.answers = {{"", 429, "60"}, {}};
  EXPECT_EQ(client.Get(kPods, pod_.key).error().code, Code::kUnavailable);
  EXPECT_EQ(server_.requests.back().timeout, timeout);
}

TEST_F(ClientTest, ReadsAPodsPageOnceAndWithinItsLimits) {
  const PodPage page = {.pod = pod_.key, .port = 81, .path = "/status", .max_bytes = 4};
  server_.answers = {{"text"}, {"texts"}, {"", 429, "0"}, {"text"}};
  EXPECT_EQ(*client_.GetPodPage(page), "text");
  EXPECT_EQ(server_.requests[0].target, "/api/v1/namespaces/space/pods/pod:81/proxy/status");
  EXPECT_EQ(server_.requests[0].timeout, page.timeout);
  EXPECT_EQ(client_.GetPodPage(page).error().code, Code::kResourceExhausted);
  EXPECT_EQ(client_.GetPodPage(page).error().code, Code::kUnavailable);
}

TEST_F(ClientTest, DoesNotRepeatAWriteThatMayHaveBeenMade) {
  server_.answers = {{"", 500}, {.failure = Code::kUnavailable}, {}};
  EXPECT_FALSE(client_.Create(kPods, json::object()).ok());
  EXPECT_FALSE(client_.Create(kPods, json::object()).ok());
  EXPECT_EQ(server_.requests.size(), 2);
}

TEST_F(ClientTest, AfterA401TriesAgainOnlyWithANewToken) {
  const testing::ScratchFolder folder;
  Client client = server_.MakeClient({.token = {.file = folder.Write("token", "old")}});
  server_.answers = {{"", 401}, {"", 401}, {}};
  EXPECT_EQ(client.Get(kPods, pod_.key).error().code, Code::kUnauthenticated);
  folder.Write("token", "new");
  EXPECT_TRUE(client.Get(kPods, pod_.key).ok());
  EXPECT_THAT(server_.tokens, ElementsAre("old", "old", "new"));
}

TEST_F(ClientTest, EveryChangeToAnObjectCarriesAPrecondition) {
  server_.answers = {{}, {}, {}};
  ASSERT_TRUE(client_.Delete(kPods, pod_).ok());
  ASSERT_TRUE(client_.Patch(kPods, pod_, json::object()).ok());
  ASSERT_TRUE(client_.ApplyStatus(kPods, pod_, json::object()).ok());
  EXPECT_THAT(server_.requests[0].body, HasSubstr(R"("preconditions":{"uid":"u1"})"));
  EXPECT_THAT(server_.requests[1].body, HasSubstr(R"("resourceVersion":"7")"));
  EXPECT_THAT(server_.requests[2].body, HasSubstr(R"("resourceVersion":"7","uid":"u1")"));
}

std::string EventLine(const std::string& type, const std::string& version) {
  return ToText({{"type", type}, {"object", {{"metadata", {{"resourceVersion", version}}}}}}) +
         "\n";
}

TEST(WatchDecoderTest, GivesTheSameEventsWhereverTheBodyIsCut) {
  std::string body =
      EventLine("ADDED", "1") + "\r\n" + EventLine("BOOKMARK", "2") + EventLine("DELETED", "3");
  body.pop_back();
  for (size_t part_size = 1; part_size <= body.size(); ++part_size) {
    std::vector<Change> changes;
    WatchDecoder decoder([&](Change change, const json& /*object*/) { changes.push_back(change); });
    for (size_t start = 0; start < body.size(); start += part_size) {
      ASSERT_TRUE(decoder.Feed(body.substr(start, part_size)).ok());
    }
    ASSERT_TRUE(decoder.Finish().ok());
    ASSERT_THAT(changes, ElementsAre(Change::kAdded, Change::kBookmark, Change::kDeleted));
  }
}

TEST(WatchDecoderTest, LimitsEachEventAndNotTheirSum) {
  const std::string line = EventLine("ADDED", "1");
  WatchDecoder decoder([](Change /*change*/, const json& /*object*/) {}, line.size());
  EXPECT_TRUE(decoder.Feed(line + line + line).ok());
  EXPECT_TRUE(decoder.Feed(std::string(line.size(), ' ')).ok());
  EXPECT_EQ(decoder.Feed(" ").error().code, Code::kResourceExhausted);
}

TEST(WatchDecoderTest, RefusesWhatIsNotAnEvent) {
  for (const std::string& line :
       {std::string("{\"type\n"), EventLine("NEW", "1"), EventLine("ADDED", "")}) {
    WatchDecoder decoder([](Change /*change*/, const json& /*object*/) { FAIL(); });
    EXPECT_EQ(decoder.Feed(line).error().code, Code::kDataLoss);
  }
}

}  // namespace
}  // namespace tandem::kube
