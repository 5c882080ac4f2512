#include "common/yaml/yaml.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>

namespace tandem::yaml {
namespace {

using nlohmann::json;
using testing::HasSubstr;

// The documents as a JSON list, or the error.
std::string Read(std::string_view text) {
  const auto documents = ParseYamlDocuments(text);
  return documents.ok() ? json(*documents).dump() : documents.error().message;
}

TEST(Yaml, ReadsScalarsAsKubectlDoes) {
  EXPECT_EQ(Read("[yes, No, on, OFF, y, ~, Null]"), "[[true,false,true,false,true,null,null]]");
  EXPECT_EQ(Read("[0x10, 010, 0o10, 0b11, 1_000, +7, -0, 08]"), "[[16,8,8,3,1000,7,0,8]]");
  EXPECT_EQ(Read("[2.0, 2e3, .5, -1.25]"), "[[2,2000,0.5,-1.25]]");
  EXPECT_EQ(Read("[1:30, 2024-01-02, 1.2.3, inf, -inf, _1, 0x, 1e]"),
            R"([["1:30","2024-01-02","1.2.3","inf","-inf","_1","0x","1e"]])");
  EXPECT_EQ(Read(R"(['yes', "1", !!str 2, !!int "3", 'null'])"), R"([["yes","1","2",3,"null"]])");
  EXPECT_EQ(Read("{1: a, on: b}"), R"([{"1":"a","true":"b"}])");
  EXPECT_EQ(Read("a: |\n  12\n"), R"([{"a":"12\n"}])");
  EXPECT_EQ(Read(R"(a: "\_é\N")"), "[{\"a\":\"\u00a0é\u0085\"}]");
  EXPECT_THAT(Read("a: .inf"), HasSubstr("quote it"));
}

TEST(Yaml, SkipsEmptyDocuments) {
  EXPECT_EQ(Read("---\n# none\n---\na: 1\n---\n---\nb: 2\n...\n"), R"([{"a":1},{"b":2}])");
  EXPECT_EQ(Read(""), "[]");
  EXPECT_EQ(Read("# only this"), "[]");
}

TEST(Yaml, ReadsJsonThatYamlParsersRefuse) {
  EXPECT_EQ(Read("{\n\t\"a\":\"\\ud83d\\ude00\"\n}{\"b\":2.0}"), R"([{"a":"😀"},{"b":2}])");
}

TEST(Yaml, ReadsAFileHoweverItWasSaved) {
  EXPECT_EQ(Read("\xEF\xBB\xBF"
                 "a: |\r\n  x\r\n"),
            R"([{"a":"x\n"}])");
  EXPECT_EQ(Read(std::string({'\xFF', '\xFE', 'a', 0, ':', 0, ' ', 0, '1', 0})), R"([{"a":1}])");
}

TEST(Yaml, MergesInKubectlsOrder) {
  EXPECT_EQ(Read("- &a {k: 1, l: 1}\n- {<<: *a, k: 2}"), R"([[{"k":1,"l":1},{"k":2,"l":1}]])");
  EXPECT_EQ(Read("{k: 2, <<: {k: 1}}"), R"([{"k":1}])");
  EXPECT_EQ(Read("<<: [{k: 1}, {k: 2, l: 2}]"), R"([{"k":1,"l":2}])");
  EXPECT_EQ(Read("{'<<': 1, a: <<}"), R"([{"<<":1,"a":"<<"}])");
  EXPECT_THAT(Read("<<: 1"), HasSubstr("takes a mapping"));
}

TEST(Yaml, NamesTheLineOfADuplicateKey) {
  EXPECT_EQ(Read("a: 1\nb: 2\na: 3"), R"(line 3, column 1: the key "a" appears twice; remove one)");
  EXPECT_THAT(Read("{\"a\": 1,\n\"a\": 2}"), HasSubstr("line 2"));
}

TEST(Yaml, RefusesBrokenSyntax) {
  EXPECT_THAT(Read("a: 1\nb: c: d\n"), HasSubstr("line 2"));
  EXPECT_THAT(Read("a: \"open\nb: 1\n"), HasSubstr("never closed"));
  EXPECT_THAT(Read(", a"), HasSubstr("unexpected character"));
  EXPECT_THAT(Read("a: *nowhere"), HasSubstr("not defined"));
  EXPECT_THAT(Read("&a [*a]"), HasSubstr("inside the value"));
  EXPECT_THAT(Read("[1]: 2"), HasSubstr("a key must be text"));
}

TEST(Yaml, PointsAtPastedCharacters) {
  EXPECT_THAT(Read("```yaml\na: 1\n```"), HasSubstr("line 1 is a Markdown fence"));
  EXPECT_THAT(Read("a:\n\tb: 1\n\tc: 2"), HasSubstr("line 2 is indented with a tab"));
  EXPECT_THAT(Read("a:\u00a0x\nb: 1"), HasSubstr("line 1 has a no-break space"));
  EXPECT_THAT(Read("a: 1\n\t\nb: 2"), HasSubstr("line 2 is indented with a tab"));
  EXPECT_THAT(Read("a:\n  b：x\n  # c\n  c: 1"), HasSubstr("line 2 has a full-width colon"));
  EXPECT_THAT(Read("a:\n  – b: 1\n    c: 2"), HasSubstr("line 2 has a dash"));
  EXPECT_THAT(Read(R"(a: "C:\Users")"), HasSubstr("write a backslash twice"));
}

TEST(Yaml, BlamesNoCharacterInAValueOrFarAbove) {
  EXPECT_THAT(Read("a: |\n  \tx\nb: 甲：乙\n  c: 1"), HasSubstr("check the indentation"));
}

TEST(Yaml, RefusesLookalikesThatWouldBecomePartOfTheText) {
  EXPECT_THAT(Read("a: 1\nb: “x y”"),
              HasSubstr("line 2, column 4: this starts with a curly quote"));
  EXPECT_THAT(Read("a: x\u00a0\n"), HasSubstr("ends with a no-break space"));
  EXPECT_THAT(Read("a:\n\u3000b: 1"), HasSubstr("line 2, column 1: this starts with a full-width"));
  EXPECT_EQ(Read("- '“x”'\n- “x” y\n- |-\n  \u3000x"), "[[\"“x”\",\"“x” y\",\"\u3000x\"]]");
}

TEST(Yaml, ReadsFilesWithMarksThatWereJoined) {
  EXPECT_EQ(Read("\ufeffa: 1\n\ufeff---\n\ufeffb: 2\n"), R"([{"a":1},{"b":2}])");
}

TEST(Yaml, WordsAMistakeInJsonAsJsonAndQuotesNoSecret) {
  EXPECT_EQ(Read("{}\n{\n\t\"token\": \"sécret\"，\n\t\"b\": 1\n}"),
            "not valid JSON: line 3, column 19: invalid literal; this is a full-width comma, so "
            "type a plain one");
  EXPECT_THAT(Read("{\"a\": 1}\n---\nb: c: d"), HasSubstr("line 3, column 5: not valid YAML"));
}

TEST(Yaml, RefusesInputPastItsLimits) {
  EXPECT_THAT(Read(std::string(kMaxInputBytes + 1, ' ')), HasSubstr("larger than 3 MiB"));
  EXPECT_THAT(Read(std::string(200, '[') + std::string(200, ']')), HasSubstr("100 levels"));
  EXPECT_THAT(Read("{\"a\":" + std::string(100'000, '[')), HasSubstr("100 levels"));

  std::string doubling = "- &a0 [x, x]\n";
  std::string deepening = doubling;
  for (int i = 1; i < 200; ++i) {
    doubling += fmt::format("- &a{0} [*a{1}, *a{1}]\n", i, i - 1);
    deepening += fmt::format("- &a{} [*a{}]\n", i, i - 1);
  }
  EXPECT_THAT(Read(doubling), HasSubstr("200000 values"));
  EXPECT_THAT(Read(deepening), HasSubstr("100 levels"));

  std::string long_text = "- &a " + std::string(100'000, 'x') + "\n";
  for (int i = 0; i < 200; ++i) {
    long_text += "- *a\n";
  }
  EXPECT_THAT(Read(long_text), HasSubstr("16 MiB"));
}

TEST(Yaml, WritesBlockStyle) {
  EXPECT_EQ(ToYaml(json::parse(R"({"a": [{"b": "yes"}], "c": {}, "d": "x/y:z"})")),
            "a:\n  - b: \"yes\"\nc: {}\nd: x/y:z\n");
}

TEST(Yaml, WritesAKeyOfAnyLength) {
  const json value = {{"a", {{std::string(2000, 'k'), {{"b", 1}}}, {std::string(2000, 'l'), 2}}}};
  EXPECT_EQ(Read(ToYaml(value)), json::array({value}).dump());
}

json RandomValue(std::mt19937& random, int depth) {
  static const std::vector<std::string> kPieces = {
      "",   "y",      "null",   "0x1", "1e3", ":",    " ",      "#",      "-",          "<<",
      "\n", "\t",     "\"",     "'",   "a",   "\\",   "é",      "😀",      "*",          "&a",
      "\r", "\u2028", "\u0085", "---", "{",   "\x01", "\uffff", "\ufdd0", "\U0001fffe", "\\ud83d"};
  const auto piece = [&] { return kPieces[random() % kPieces.size()]; };
  const auto kind = random() % (depth == 0 ? 4 : 6);
  if (kind < 3) {
    return kind == 0 ? piece() : piece() + piece();
  }
  if (kind == 3) {
    return json::array({nullptr, true, -3, 0.25, 1e300, UINT64_MAX})[random() % 6];
  }
  json container = kind == 4 ? json::array() : json::object();
  for (auto count = random() % 4; count > 0; --count) {
    json& slot = kind == 4 ? container.emplace_back() : container[piece() + piece()];
    slot = RandomValue(random, depth - 1);
  }
  return container;
}

TEST(Yaml, ReadsBackWhatItWrites) {
  std::mt19937 random(1);
  for (int i = 0; i < 2000; ++i) {
    const json value = {{"value", RandomValue(random, 3)}};
    ASSERT_EQ(Read(ToYaml(value)), json::array({value}).dump()) << ToYaml(value);
  }
}

}  // namespace
}  // namespace tandem::yaml
