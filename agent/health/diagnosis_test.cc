#include "agent/health/diagnosis.h"

#include <gmock/gmock.h>

namespace tandem::agent {
namespace {

using testing::ElementsAre;

// Ranks 4 to 6, idle, with a timeout of 10 s.
class DiagnosisTest : public testing::Test {
 protected:
  DiagnosisTest() {
    for (uint32_t rank = 4; v1::RankVitals & vitals : group_) {
      vitals.set_rank(rank++);
    }
  }

  v1::RankVitals& Rank(uint32_t rank) { return group_[rank - 4]; }

  void Works(uint32_t rank, uint64_t stalled_seconds, std::optional<uint32_t> awaited = {}) {
    Rank(rank).set_step(7);
    Rank(rank).set_stalled_milliseconds(stalled_seconds * 1000);
    if (awaited) {
      Rank(rank).set_awaited_rank(*awaited);
    }
  }

  std::optional<v1::Fault> Fault() { return Diagnose(group_, std::chrono::seconds(10)); }

  std::vector<v1::RankVitals> group_{3};
};

TEST_F(DiagnosisTest, BlamesNobodyWhoIsIdleOrWaitsForABusyRank) {
  EXPECT_FALSE(Fault());
  Works(4, 500, 6);
  Works(5, 500, 4);
  Works(6, 9);
  EXPECT_FALSE(Fault());
}

TEST_F(DiagnosisTest, BlamesTheStuckRankAndNotThoseThatWaitedLonger) {
  Works(4, 30, 6);
  Works(5, 30, 4);
  Works(6, 10);
  EXPECT_EQ(Fault()->message(), "rank 6 made no progress for 10 s in step 7");
  EXPECT_EQ(Fault()->step(), 7);
}

TEST_F(DiagnosisTest, BlamesAFrozenRankThatIsIdleOrWaiting) {
  Rank(5).set_silent_milliseconds(10'000);
  EXPECT_EQ(Fault()->message(), "rank 5 had no heartbeat for 10 s");
  Works(4, 30, 5);
  Works(5, 30, 4);
  EXPECT_THAT(Fault()->ranks(), ElementsAre(5));
  EXPECT_EQ(Fault()->step(), 0);
}

TEST_F(DiagnosisTest, ARankThatFrozeInTheMiddleOfItsWorkIsFrozenAndNotStuck) {
  Works(4, 10);
  Rank(4).set_silent_milliseconds(9'800);
  EXPECT_EQ(Fault()->cause(), v1::Fault::CAUSE_FROZEN);
}

TEST_F(DiagnosisTest, WhenAllWaitBlamesTheRankThatTheRootWaitsFor) {
  Works(4, 11, 6);
  Works(5, 11, 4);
  Works(6, 10, 4);
  EXPECT_FALSE(Fault());
  Works(6, 11, 4);
  EXPECT_EQ(Fault()->message(), "nothing from rank 6 reached rank 4 for 10 s in step 7");
}

}  // namespace
}  // namespace tandem::agent
