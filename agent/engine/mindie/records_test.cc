#include "agent/engine/mindie/records.h"

#include <gmock/gmock.h>

#include "agent/engine/external/answers.h"
#include "agent/engine/mindie/mailboxes.h"
#include "agent/engine/testing/fixed_call.h"

namespace tandem::agent::mindie {
namespace {

using ::testing::ElementsAre;
using Kind = Record::Kind;

std::string WithNuls(std::string text) {
  std::ranges::replace(text, '|', '\0');
  return text;
}

Code CodeOf(const std::string& text) {
  std::vector<Record> records;
  return RecordReader().Feed(WithNuls(text), records).error().code;
}

TEST(Records, ReadTheSameHoweverTheyAreCut) {
  const std::string body =
      WithNuls("ka:heartbeat|reqId:a|data:data: {}\n\n||later:x|reqId:b|retry:{\"k\":1}|");
  for (size_t cut = 0; cut <= body.size(); ++cut) {
    RecordReader reader;
    std::vector<Record> records;
    ASSERT_TRUE(reader.Feed(body.substr(0, cut), records).ok());
    ASSERT_TRUE(reader.Feed(body.substr(cut), records).ok());
    EXPECT_THAT(records, ElementsAre(Record{"a", Kind::kData, "data: {}\n\n"},
                                     Record{"b", Kind::kRetry, "{\"k\":1}"}));
  }
}

TEST(Records, EndAtACloseOrAtRubbish) {
  EXPECT_EQ(CodeOf("reqId:0xff|close:another has come|"), Code::kUnavailable);
  EXPECT_EQ(CodeOf("rubbish|"), Code::kDataLoss);
  EXPECT_EQ(CodeOf("\xff\x01:x|"), Code::kDataLoss);
  EXPECT_EQ(CodeOf("reqId:a|data:x|data:for whom|"), Code::kDataLoss);
  EXPECT_EQ(CodeOf(std::string(kMaxAnswerBytes + 1, 'x')), Code::kDataLoss);
}

class MailboxesTest : public testing::Test {
 protected:
  MailboxesTest() {
    boxes_.Connect(0);
    boxes_.Connect(1);
  }

  Result<Record> Take(const std::string& id) { return boxes_.Take(id, FixedCall(), {}); }

  Mailboxes boxes_{2, 1};
};

TEST_F(MailboxesTest, SpreadRequestsUpToTheLimit) {
  EXPECT_EQ(boxes_.Open("a").value(), 0);
  EXPECT_EQ(boxes_.Open("b").value(), 1);
  EXPECT_EQ(boxes_.Open("c").error().code, Code::kResourceExhausted);
  boxes_.Close("b");
  EXPECT_EQ(boxes_.Open("c").value(), 1);
}

TEST_F(MailboxesTest, GiveWhatCameBeforeALostConnection) {
  ASSERT_TRUE(boxes_.Open("a").ok() && boxes_.Open("b").ok());
  boxes_.Deliver({"a", Kind::kData, "early"});
  boxes_.Disconnect(0, {Code::kUnavailable, "lost"});
  EXPECT_EQ(Take("a")->value, "early");
  EXPECT_EQ(Take("a").error().message, "lost");
  EXPECT_EQ(Take("b").error().code, Code::kDeadlineExceeded);
}

TEST_F(MailboxesTest, FailOnlyTheRequestThatHoldsTooMuch) {
  ASSERT_TRUE(boxes_.Open("slow").ok() && boxes_.Open("quick").ok());
  boxes_.Deliver({"slow", Kind::kData, std::string(Mailboxes::kMaxHeldBytes - 1000, 'x')});
  boxes_.Deliver({"quick", Kind::kData, std::string(1000, 'y')});
  EXPECT_EQ(Take("slow").error().code, Code::kResourceExhausted);
  EXPECT_EQ(Take("quick")->value.size(), 1000);
}

}  // namespace
}  // namespace tandem::agent::mindie
