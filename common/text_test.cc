#include "common/text.h"

#include <gmock/gmock.h>

#include <random>

namespace tandem {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

TEST(DecodeText, ReadsAFileHoweverItWasSaved) {
  for (const std::string& saved :
       {"a\né\n"s, "\xEF\xBB\xBF"s + "a\r\né\r\n", "a\ré\r"s, "\xFF\xFE"s + "a\0\n\0\xE9\0\n\0"s,
        "\xFE\xFF\0a\0\n\0\xE9\0\n"s, "a\0\r\0\n\0\xE9\0\n\0"s}) {
    EXPECT_EQ(*DecodeText(saved), "a\né\n");
  }
}

TEST(DecodeText, DropsTheMarkOfEachFileThatWasJoined) {
  EXPECT_EQ(*DecodeText("\ufeffa\r\n\ufeffb\ufeff\n"), "a\nb\ufeff\n");
}

TEST(DecodeText, DropsACtrlZOnlyAtTheEnd) {
  EXPECT_EQ(*DecodeText("x\x1ay\r\n\x1a"), "x\x1ay\n");
  EXPECT_EQ(*DecodeText("\xFF\xFEx\0\x1a\0"s), "x");
}

TEST(DecodeText, NamesTheLineOfAnotherEncoding) {
  EXPECT_THAT(DecodeText("caf\xE9").error().message, HasSubstr("it is not UTF-8"));
  EXPECT_THAT(DecodeText("one\ncaf\xE9\n").error().message, HasSubstr("line 2 is not UTF-8"));
  EXPECT_THAT(DecodeText("a\0\n\0\x00\xD8"s).error().message, HasSubstr("line 2 is not valid"));
}

TEST(TakeWholeCharacters, HoldsBackAnUnfinishedCharacter) {
  std::string bytes = "a\xF0\x9F";
  EXPECT_EQ(TakeWholeCharacters(bytes), "a");
  bytes += "\x98\x80";
  EXPECT_EQ(TakeWholeCharacters(bytes), "😀");
  EXPECT_EQ(bytes, "");
}

TEST(ToValidUtf8, ReplacesOverlongFormsSurrogatesAndStrayBytes) {
  EXPECT_EQ(ToValidUtf8("\xC0\xAF"), "��");
  EXPECT_EQ(ToValidUtf8("\xED\xA0\x80"), "���");
  EXPECT_EQ(ToValidUtf8("\xF4\x90\x80\x80"), "����");
  EXPECT_EQ(ToValidUtf8("\xE4\xB8z\xE4"), "�z�");
}

TEST(TakeWholeCharacters, GivesTheSameTextWhereverTheBytesAreSplit) {
  std::mt19937 random(1);
  const std::string alphabet = "a\x80\x9F\xBF\xC3\xE0\xE4\xED\xF0\xF4\xFF";
  for (int round = 0; round < 500; ++round) {
    std::string all;
    std::string pending;
    std::string text;
    for (int count = 0; count < 12; ++count) {
      all += alphabet[random() % alphabet.size()];
      pending += all.back();
      text += TakeWholeCharacters(pending);
    }
    EXPECT_EQ(text + ToValidUtf8(pending), ToValidUtf8(all));
  }
}

TEST(EscapeControls, KeepsTextOnOneLine) {
  EXPECT_EQ(EscapeControls("é\n\x1b[2J"), "é\\x0a\\x1b[2J");
}

TEST(Abbreviate, NeverCutsACharacter) {
  EXPECT_EQ(Abbreviate("aé", 2), "a...");
  EXPECT_EQ(Abbreviate("aé", 3), "aé");
}

}  // namespace
}  // namespace tandem
