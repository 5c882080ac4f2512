#include "router/openai/text_stream.h"

#include <gtest/gtest.h>

#include <random>

namespace tandem::router {
namespace {

TEST(TextStream, JoinsACharacterSplitAcrossTokens) {
  TextStream stream({});
  EXPECT_EQ(stream.Append("a\xE4"), "a");
  EXPECT_EQ(stream.Append("\xB8"), "");
  EXPECT_EQ(stream.Append("\xAD\xF0"), "中");
  EXPECT_EQ(stream.Flush(), "�");
}

TEST(TextStream, HoldsBackOnlyWhatCouldBecomeAStop) {
  TextStream stream({"END"});
  EXPECT_EQ(stream.Append("xE"), "x");
  EXPECT_EQ(stream.Append("NE"), "EN");
  EXPECT_EQ(stream.Append("ND and more"), "");
  EXPECT_TRUE(stream.stopped());
}

TEST(TextStream, StopsAtTheEarliestOfSeveral) {
  TextStream stream({"c", "中"});
  EXPECT_EQ(stream.Append("a中c"), "a");
}

TEST(TextStream, FlushesAStopThatNeverCame) {
  TextStream stream({"END"});
  EXPECT_EQ(stream.Append("EN"), "");
  EXPECT_EQ(stream.Flush(), "EN");
  EXPECT_FALSE(stream.stopped());
}

TEST(TextStream, GivesTheTextBeforeTheStopWhereverTokensSplitIt) {
  std::mt19937 random(1);
  const auto random_text = [&](size_t characters) {
    std::string text;
    while (characters-- > 0) {
      text += std::array{"a", "b", "é", "😀"}[random() % 4];
    }
    return text;
  };
  for (int round = 0; round < 1000; ++round) {
    const std::string text = random_text(30);
    const std::string stop = random_text(1 + random() % 3);
    TextStream stream({stop});
    std::string sent;
    for (size_t start = 0, size = 0; start < text.size() && !stream.stopped(); start += size) {
      size = 1 + random() % 5;
      sent += stream.Append(text.substr(start, size));
    }
    sent += stream.stopped() ? "" : stream.Flush();
    ASSERT_EQ(sent, text.substr(0, text.find(stop)));
  }
}

}  // namespace
}  // namespace tandem::router
