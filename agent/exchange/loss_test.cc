#include <gmock/gmock.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <future>

#include "agent/exchange/fan_in.h"
#include "agent/exchange/testing/group.h"

namespace tandem::exchange {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr auto kShortTimeout = std::chrono::seconds(2);

Status SumOnes(FanIn& rank, size_t count) {
  std::vector<float> values(count, 1);
  Status status = rank.Sum({.name = "ffn", .values = values});
  // Untouched or whole.
  EXPECT_TRUE(values.front() == rank.size() || (!status.ok() && values.front() == 1));
  EXPECT_EQ(values.front(), values.back());
  return status;
}

std::future<Status> StartSum(FanIn& rank, size_t count) {
  return std::async(std::launch::async, SumOnes, std::ref(rank), count);
}

void AwaitWaitFor(const FanIn& rank, uint32_t awaited) {
  const TimePoint deadline = After(std::chrono::seconds(30));
  while (rank.position().awaited_rank != awaited) {
    ASSERT_LT(Now(), deadline);
    std::this_thread::yield();
  }
}

// A rank in a process of its own, which sums until that fails.
class RankProcess {
 public:
  RankProcess(FanIn& rank, size_t count) : pid_(fork()) {
    if (pid_ < 0) {
      Abort("cannot fork");
    }
    if (pid_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      while (SumOnes(rank, count).ok()) {
      }
      _exit(rank.loss()->ranks.front());
    }
  }
  ~RankProcess() {
    if (!reaped_) {
      Signal(SIGKILL);
      Wait();
    }
  }

  void Signal(int number) const { kill(pid_, number); }

  // The rank that it blames.
  int Wait() {
    int status = 0;
    waitpid(pid_, &status, 0);
    reaped_ = true;
    return WEXITSTATUS(status);
  }

 private:
  pid_t pid_;
  bool reaped_ = false;
};

// For a small tensor and a large one.
class LossTest : public testing::TestWithParam<size_t> {
 protected:
  // Sends the signal in the middle of a run of sums, and goes on until one fails.
  static void SumThrough(FanIn& rank, const RankProcess& victim, int signal) {
    for (int round = 0; round < 3; ++round) {
      ASSERT_TRUE(SumOnes(rank, GetParam()).ok());
    }
    victim.Signal(signal);
    while (SumOnes(rank, GetParam()).ok()) {
    }
  }
};

TEST_P(LossTest, TheRootNamesEveryMissingRankAndTellsAll) {
  Group group(5, kShortTimeout);
  for (uint32_t place = 0; place < 5; ++place) {
    group[place].BeginStep(7);
  }
  std::future<Status> second = StartSum(group[2], GetParam());
  std::future<Status> fourth = StartSum(group[4], GetParam());
  for (const Status& status :
       {SumOnes(group[0], GetParam()), second.get(), fourth.get(), SumOnes(group[1], GetParam())}) {
    EXPECT_EQ(status.error().code, Code::kUnavailable);
    EXPECT_EQ(status.error().message,
              "ranks 11, 13 did not arrive within 2 s at \"ffn\" in step 7");
  }
  for (const uint32_t place : {0, 1, 2, 4}) {
    EXPECT_THAT(group[place].loss().value().ranks, ElementsAre(11, 13));
  }
}

TEST_P(LossTest, ShutdownOfAnyRankReleasesEveryWaiter) {
  // Place 1 never arrives, so that the others wait, and the root waits on its link.
  for (const uint32_t leaving : {0, 1, 2}) {
    Group group(3, std::chrono::hours(1));
    std::future<Status> root = StartSum(group[0], GetParam());
    std::future<Status> member = StartSum(group[2], GetParam());
    AwaitWaitFor(group[0], 11);
    AwaitWaitFor(group[2], 10);
    group[leaving].Shutdown();
    EXPECT_EQ(root.get().error().code, Code::kUnavailable);
    EXPECT_EQ(member.get().error().code, Code::kUnavailable);
    for (uint32_t place = 0; place < 3; ++place) {
      group[place].BeginStep(1);
      EXPECT_EQ(SumOnes(group[place], 1).error().code, Code::kUnavailable);
      EXPECT_EQ(group[place].position().step, 1);
      EXPECT_FALSE(group[place].position().awaited_rank);
      const std::optional<FanIn::Loss> loss = group[place].loss();
      ASSERT_EQ(loss.has_value(), place != leaving);
      if (loss) {
        EXPECT_THAT(loss->ranks, ElementsAre(10 + leaving));
      }
    }
  }
}

TEST_P(LossTest, AKilledMemberIsBlamedByAll) {
  Group group(3, kShortTimeout);
  const RankProcess victim(group[1], GetParam());
  RankProcess bystander(group[2], GetParam());
  SumThrough(group[0], victim, SIGKILL);
  EXPECT_THAT(group[0].loss().value().ranks, ElementsAre(11));
  EXPECT_EQ(bystander.Wait(), 11);
}

TEST_P(LossTest, AFrozenMemberIsBlamedByAllAndEndsWhenItWakes) {
  Group group(3, kShortTimeout);
  RankProcess victim(group[1], GetParam());
  RankProcess bystander(group[2], GetParam());
  SumThrough(group[0], victim, SIGSTOP);
  EXPECT_THAT(group[0].loss().value().ranks, ElementsAre(11));
  EXPECT_EQ(bystander.Wait(), 11);
  victim.Signal(SIGCONT);
  EXPECT_NE(victim.Wait(), 12);
}

TEST_P(LossTest, MembersBlameAFrozenRoot) {
  Group group(3, kShortTimeout);
  const RankProcess victim(group[0], GetParam());
  RankProcess bystander(group[2], GetParam());
  SumThrough(group[1], victim, SIGSTOP);
  EXPECT_THAT(group[1].loss().value().ranks, ElementsAre(10));
  EXPECT_THAT(group[1].loss().value().message, HasSubstr("\"ffn\" in step 0"));
  EXPECT_EQ(bystander.Wait(), 10);
}

INSTANTIATE_TEST_SUITE_P(FanIn, LossTest, testing::Values(4, kLarge));

}  // namespace
}  // namespace tandem::exchange
