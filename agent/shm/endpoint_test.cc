#include "agent/shm/endpoint.h"

#include <gmock/gmock.h>

#include "agent/shm/plain_tokens.h"

namespace tandem::shm {
namespace {

TEST(Endpoint, AReusedReplyKeepsNothingOfTheOneBefore) {
  const Segment segment = *Segment::Create();
  auto rank = Endpoint::OfRank(segment, Channel::kExecute);
  auto agent = Endpoint::OfAgent(segment, Channel::kExecute);
  v1::RankReply step;
  step.set_id(1);
  PlainTokenWriter(*step.mutable_step()->mutable_plain_tokens(), 1).Add({7, 8, "text"});
  v1::RankReply empty_step;
  empty_step.mutable_step();
  v1::RankReply failure;
  failure.mutable_failure()->set_message("broken");

  v1::RankReply received;
  for (const v1::RankReply& next : {step, empty_step, failure, v1::RankReply()}) {
    for (const v1::RankReply* sent : {&std::as_const(step), &next}) {
      ASSERT_TRUE(rank.Send(*sent, Now()).ok());
      ASSERT_TRUE(agent.Await(received).ok());
      EXPECT_EQ(received.SerializeAsString(), sent->SerializeAsString());
    }
  }
}

TEST(PlainTokens, KeepEachTokensText) {
  v1::PlainTokens tokens;
  PlainTokenWriter(tokens, 1).Add({1, 10, "ab"});
  PlainTokenWriter more(tokens, 2);
  more.Add({2, 20, ""});
  more.Add({3, 30, "c"});
  ASSERT_TRUE(IsWellFormed(tokens));
  EXPECT_EQ(PlainTokenAt(tokens, 0).text, "ab");
  EXPECT_EQ(PlainTokenAt(tokens, 1).text, "");
  EXPECT_EQ(PlainTokenAt(tokens, 2).text, "c");
  EXPECT_EQ(PlainTokenAt(tokens, 2).sequence, 3);
  EXPECT_EQ(PlainTokenAt(tokens, 2).id, 30);
}

TEST(PlainTokens, AreMalformedIfTheirListsDisagree) {
  v1::PlainTokens sound;
  PlainTokenWriter writer(sound, 2);
  writer.Add({1, 10, "ab"});
  writer.Add({2, 20, "c"});
  std::vector<v1::PlainTokens> broken(4, sound);
  broken[0].add_sequences(3);
  broken[1].add_ids(30);
  broken[2].set_text_ends(1, 1);
  broken[3].set_texts("ab");
  for (const v1::PlainTokens& tokens : broken) {
    EXPECT_FALSE(IsWellFormed(tokens)) << tokens.DebugString();
  }
}

}  // namespace
}  // namespace tandem::shm
