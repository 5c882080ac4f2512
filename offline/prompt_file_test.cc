#include "offline/prompt_file.h"

#include <gmock/gmock.h>

namespace tandem::offline {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

TEST(SplitLines, CountsLinesAsAnEditorDoesAndPromptsWithoutBlanks) {
  EXPECT_THAT(
      SplitLines("\xEF\xBB\xBF{a}\r\n \t\r\n{b}\r\xEF\xBB\xBF{\xE9}\n\n").value(),
      ElementsAre(FieldsAre(1, 0, "{a}"), FieldsAre(3, 1, "{b}"), FieldsAre(4, 2, "{\xE9}")));
}

TEST(SplitLines, SaysOnceThatAnArrayIsNotJsonLines) {
  EXPECT_THAT(SplitLines("[\n {\"prompt\": \"a\"}\n]\n").error().message,
              testing::HasSubstr("one JSON array"));
}

}  // namespace
}  // namespace tandem::offline
