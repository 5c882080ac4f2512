#include "agent/executor/fold.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

namespace tandem::agent {
namespace {

v1::StepResult Fold(const std::vector<std::string>& results) {
  std::vector<v1::RankReply> replies;
  for (const std::string& text : results) {
    EXPECT_TRUE(
        google::protobuf::TextFormat::ParseFromString(text, replies.emplace_back().mutable_step()));
  }
  return FoldStep({4, static_cast<uint32_t>(results.size())}, replies);
}

TEST(FoldStep, TakesTheRootsTokenAndEveryRanksKv) {
  const auto result = Fold({"sequences {sequence: 1 token {id: 7} kv_bytes: 20} prompt_tokens: 3",
                            "sequences {sequence: 1 kv_bytes: 10} prompt_tokens: 3"});
  ASSERT_EQ(result.sequences_size(), 1);
  EXPECT_EQ(result.sequences(0).token().id(), 7);
  EXPECT_EQ(result.sequences(0).kv_bytes(), 30);
  EXPECT_EQ(result.prompt_tokens(), 3);
}

TEST(FoldStep, AMembersFailureTakesThePlaceOfTheToken) {
  const auto result = Fold({"sequences {sequence: 1 token {}} sequences {sequence: 2 token {}}",
                            R"(sequences {sequence: 1 failure {code: 13 message: "a"}})",
                            R"(sequences {sequence: 1 failure {code: 13 message: "b"}}
               sequences {sequence: 3 failure {code: 15 message: "c"}})"});
  ASSERT_EQ(result.sequences_size(), 3);
  EXPECT_FALSE(result.sequences(0).has_token());
  EXPECT_EQ(result.sequences(0).failure().message(), "rank 5: a; rank 6: b");
  EXPECT_TRUE(result.sequences(1).has_token());
  EXPECT_EQ(result.sequences(2).failure().message(), "rank 6: c");
}

}  // namespace
}  // namespace tandem::agent
