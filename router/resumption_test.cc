#include "router/resumption.h"

#include <gmock/gmock.h>

namespace tandem::router {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

class ResumptionTest : public testing::Test {
 protected:
  Result<Duration> Fail(Code code, Stage stage = Stage::kDecode, const std::string& decode = "d",
                        const std::string& prefill = "p") {
    return resumption_.Judge({stage, {code, "the cause"}, decode, prefill});
  }

  // How many attempts a request gets if all end so.
  int CountAttempts(Code code) {
    int attempts = 1;
    while (attempts < 1000 && Fail(code, Stage::kTransfer).ok()) {
      ++attempts;
    }
    return attempts;
  }

  Resumption resumption_{seconds(60)};
};

TEST_F(ResumptionTest, PassesOnWhatAnotherAttemptWouldNotMend) {
  for (const Code code : {Code::kInvalidArgument, Code::kOutOfRange, Code::kDeadlineExceeded,
                          Code::kResourceExhausted, Code::kInternal}) {
    EXPECT_EQ(Fail(code, Stage::kPrefill).error().code, code);
  }
  EXPECT_FALSE(resumption_.resumed());
}

TEST_F(ResumptionTest, RetriesAReusedAddressButNotARefusedTicket) {
  EXPECT_TRUE(Fail(Code::kFailedPrecondition, Stage::kQueue).ok());
  EXPECT_FALSE(Fail(Code::kFailedPrecondition, Stage::kTransfer).ok());
}

TEST_F(ResumptionTest, PausesOnlyWhenTheSameInstanceFailsAgain) {
  EXPECT_EQ(*Fail(Code::kUnavailable, Stage::kDecode, "a"), seconds(0));
  EXPECT_EQ(*Fail(Code::kUnavailable, Stage::kQueue, "b"), seconds(0));
  EXPECT_EQ(*Fail(Code::kUnavailable, Stage::kTransfer, "b", "p"), seconds(0));
  EXPECT_EQ(*Fail(Code::kUnavailable, Stage::kQueue, "a"), milliseconds(20));
  EXPECT_EQ(*Fail(Code::kUnavailable, Stage::kQueue, "a"), milliseconds(40));
}

TEST_F(ResumptionTest, HoldsAFailedTransferAgainstBothEnds) {
  ASSERT_TRUE(Fail(Code::kUnavailable, Stage::kPrefill).ok());
  EXPECT_THAT(resumption_.strikes(), ElementsAre(Pair("p", 1)));
  ASSERT_TRUE(Fail(Code::kUnavailable, Stage::kTransfer).ok());
  EXPECT_THAT(resumption_.strikes(), ElementsAre(Pair("d", 1), Pair("p", 2)));
}

TEST_F(ResumptionTest, BoundsTheAttemptsBetweenTokens) {
  EXPECT_EQ(CountAttempts(Code::kUnavailable), 10);
  resumption_.NoteProgress();
  EXPECT_EQ(CountAttempts(Code::kDataLoss), 3);
}

TEST_F(ResumptionTest, SurvivesAnyNumberOfLossesWhileItProgresses) {
  for (int loss = 0; loss < 100; ++loss) {
    ASSERT_EQ(*Fail(Code::kUnavailable), seconds(0));
    resumption_.NoteWait(seconds(59));
    resumption_.NoteProgress();
  }
  EXPECT_EQ(resumption_.patience(), seconds(60));
}

TEST_F(ResumptionTest, FailsASuspectThatKillsAgain) {
  ASSERT_TRUE(Fail(Code::kAborted).ok());
  ASSERT_TRUE(Fail(Code::kUnavailable).ok());
  EXPECT_TRUE(resumption_.suspect());
  const Error error = Fail(Code::kAborted, Stage::kPrefill).error();
  EXPECT_EQ(error.code, Code::kAborted);
  EXPECT_THAT(error.message, AllOf(HasSubstr("twice"), HasSubstr("the cause")));
}

TEST_F(ResumptionTest, ATokenClearsASuspectButNotForEver) {
  for (int suspicion = 1; suspicion < 16; ++suspicion) {
    ASSERT_TRUE(Fail(Code::kAborted).ok());
    resumption_.NoteProgress();
    ASSERT_FALSE(resumption_.suspect());
  }
  EXPECT_THAT(Fail(Code::kAborted).error().message, HasSubstr("16 times"));
}

TEST_F(ResumptionTest, WaitsOutAFullQueueUntilTheTimeout) {
  ASSERT_TRUE(resumption_.Judge({Stage::kDecode, {Code::kUnavailable, "rank 0 died"}, "x"}).ok());
  Duration waited{};
  Result<Duration> pause = Duration();
  for (int attempt = 0; attempt < 1000 && pause.ok(); ++attempt) {
    waited += *pause;
    resumption_.NoteWait(*pause);
    pause = Fail(Code::kResourceExhausted, Stage::kQueue);
  }
  EXPECT_EQ(waited, seconds(60));
  EXPECT_EQ(pause.error().code, Code::kUnavailable);
  EXPECT_EQ(pause.error().message,
            "rank 0 died; the request could not be resumed within 60 s: the cause");
}

}  // namespace
}  // namespace tandem::router
