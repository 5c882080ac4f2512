#include "operator/kube/nesting.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "operator/kube/fields.h"
#include "operator/kube/testing/scripted_server.h"

namespace tandem::kube {
namespace {

using nlohmann::json;
using ::testing::ElementsAre;

// More than any stack holds frames for.
constexpr int kBottomless = 300'000;

std::string ObjectOfDepth(int depth) {
  return R"({"deep":)" + std::string(depth - 1, '[') + std::string(depth - 1, ']') +
         R"(,"metadata":{"resourceVersion":"1"}})";
}

TEST(ParseObject, TakesUpToTheLimit) {
  const std::string text = ObjectOfDepth(kMaxJsonDepth);
  EXPECT_EQ(ToText(*ParseObject(text)), text);
}

TEST(ParseObject, RefusesWhatIsDeeper) {
  for (const int depth : {kMaxJsonDepth + 1, kBottomless}) {
    const Result<json> object = ParseObject(ObjectOfDepth(depth));
    ASSERT_FALSE(object.ok());
    EXPECT_EQ(object.error().message, "the JSON is nested more than 200 levels deep");
  }
}

TEST(ParseAnswer, LeavesOutManagedFieldsAndNothingElse) {
  json expected = json::parse(R"({"items": [
    {"metadata": {"labels": {"managedFields": "a"}, "managedFields": [{"f": {"g": [1]}}], "z": 1},
     "spec": {"managedFields": [true, null, -1, 18446744073709551615, 0.5, "é", [], {}]}},
    {"metadata": [{"managedFields": {}}]}]})");
  const std::string text = expected.dump();
  expected["items"][0]["metadata"]["managedFields"] = nullptr;
  EXPECT_EQ(ToText(*ParseAnswer(text)), ToText(expected));
}

TEST(ParseAnswer, CutsJustBelowTheLimit) {
  const std::string deepest = ObjectOfDepth(kMaxJsonDepth);
  EXPECT_EQ(ToText(*ParseAnswer(deepest)), deepest);
  EXPECT_THAT(ToText(*ParseAnswer(ObjectOfDepth(kMaxJsonDepth + 1))),
              ::testing::HasSubstr("[null]"));
}

TEST(ParseAnswer, RefusesAllButOneWholeObject) {
  for (const char* text :
       {"", "[]", "1", R"({"a": 1)", "{} {}", R"({"metadata": {"managedFields": [}})"}) {
    EXPECT_FALSE(ParseAnswer(text).ok()) << text;
  }
}

TEST(ParseAnswer, LetsADeepObjectFailNoListOrWatch) {
  const std::string deep = ObjectOfDepth(kBottomless);
  testing::ScriptedServer server;
  server.answers = {{R"({"metadata": {"resourceVersion": "1"}, "items": [)" + deep + "]}"},
                    {R"({"type": "ADDED", "object": )" + deep + "}\n"}};
  Client client = server.MakeClient();
  std::vector<std::string> versions;
  const auto note = [&](const json& object) {
    const Result<json> printed = ParseObject(ToText(object));
    ASSERT_TRUE(printed.ok());
    versions.push_back(MetaOf(*printed).resource_version);
  };
  EXPECT_TRUE(client.List({.resource = kPods}, note).ok());
  const auto note_event = [&](Change /*change*/, const json& object) { note(object); };
  EXPECT_TRUE(client.Watch({.resource = kPods}, "1", std::chrono::seconds(1), note_event).ok());
  EXPECT_THAT(versions, ElementsAre("1", "1"));
}

}  // namespace
}  // namespace tandem::kube
