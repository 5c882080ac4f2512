#include "agent/executor/executor.h"

#include <gmock/gmock.h>

#include <array>
#include <set>
#include <thread>

#include "agent/executor/testing/scripted_ranks.h"
#include "agent/shm/endpoint.h"

namespace tandem::agent {
namespace {

using testing::ElementsAre;

constexpr auto kPatience = std::chrono::seconds(60);
constexpr RankRange kAll = {0, 6};

v1::RankRequest Read(uint64_t offset = 0) {
  v1::RankRequest request;
  request.mutable_read_kv()->set_offset(offset);
  return request;
}

// Six ranks behind two hosts. Each reads its own number plus the offset.
class ExecutorTest : public testing::Test {
 protected:
  void Answer(uint32_t rank, const v1::RankRequest& request, v1::RankReply& reply) {
    if (failures_.contains(rank)) {
      *reply.mutable_failure() = shm::ToFailure(failures_.at(rank));
    } else if (!silent_.contains(rank)) {
      reply.set_read_kv(std::to_string(rank + request.read_kv().offset()));
    }
  }

  void Reply(uint32_t rank, uint64_t id, const std::string& data) {
    v1::RankReply reply;
    reply.set_id(id);
    reply.set_read_kv(data);
    executor_.OnReply(rank, reply);
  }

  std::set<uint32_t> silent_;
  std::map<uint32_t, Error> failures_;
  Executor executor_;
  ScriptedRanks ranks_{executor_, std::bind_front(&ExecutorTest::Answer, this)};
  v1::RankRequest request_ = Read();
};

TEST_F(ExecutorTest, GivesEachRanksResultInOrder) {
  const Replies replies = *executor_.Call({1, 3}, request_, kPatience);
  ASSERT_EQ(replies.size(), 3);
  EXPECT_EQ(replies[0].read_kv() + replies[1].read_kv() + replies[2].read_kv(), "123");
}

TEST_F(ExecutorTest, KeepsEveryFailureAndGoesOnUsingThoseRanks) {
  failures_ = {{1, {Code::kDataLoss, "torn"}},
               {2, {Code::kDataLoss, "torn"}},
               {3, {Code::kInternal, "hot"}},
               {5, {Code::kDataLoss, "torn"}}};
  const Error error = executor_.Call(kAll, request_, kPatience).error();
  EXPECT_EQ(error.message, "ranks 1-2, 5: torn; rank 3: hot");
  EXPECT_EQ(error.code, Code::kDataLoss);
  failures_.clear();
  EXPECT_TRUE(executor_.Call(kAll, request_, kPatience).ok());
}

TEST_F(ExecutorTest, NamesNoRankForARequestThatAllRefuse) {
  failures_ = {{0, {Code::kInvalidArgument, "empty"}}, {1, {Code::kInvalidArgument, "empty"}}};
  EXPECT_EQ(executor_.Call({0, 2}, request_, kPatience).error().message, "empty");
  EXPECT_EQ(executor_.Call({0, 3}, request_, kPatience).error().message, "ranks 0-1: empty");
}

TEST_F(ExecutorTest, NamesTheSilentBesideTheFailedAndLosesOnlyThem) {
  silent_ = {3, 5};
  failures_ = {{0, {Code::kInternal, "hot"}}};
  EXPECT_EQ(executor_.Call(kAll, request_, Duration::zero()).error().message,
            "ranks 3, 5 did not answer read_kv within 0 s; rank 0: hot");
  EXPECT_THAT(executor_.Verdict({})->ranks(), ElementsAre(3, 5));
  silent_.clear();
  EXPECT_FALSE(executor_.Call({3}, request_, kPatience).ok());
  EXPECT_TRUE(executor_.Call({4}, request_, kPatience).ok());
}

TEST_F(ExecutorTest, AFaultEndsTheCallsToItsRankWithTheFirstReason) {
  silent_ = {0, 1, 2};
  const auto affected = executor_.Start({0, 2}, request_, kPatience);
  const auto other = executor_.Start({2}, request_, kPatience);
  const std::jthread reporter([this] {
    executor_.OnFault(MakeFault(v1::Fault::CAUSE_EXITED, std::array{1U}, "rank 1 died"));
    executor_.OnFault(MakeFault(v1::Fault::CAUSE_EXITED, std::array{0U}, "rank 0 left"));
    Reply(2, request_.id(), "late");
  });
  EXPECT_EQ(affected->Wait().error().message, "rank 1 died");
  EXPECT_EQ(other->Wait()->front().read_kv(), "late");
  EXPECT_EQ(executor_.Call({0, 2}, request_, kPatience).error().message, "rank 1 died");
}

TEST_F(ExecutorTest, ARanksOwnFaultReplacesOnlyHearsayAboutThatRank) {
  executor_.OnFault(MakeFault(v1::Fault::CAUSE_UNREACHABLE, std::array{1U}, "rank 1 left"));
  executor_.OnFault(MakeFault(v1::Fault::CAUSE_EXITED, std::array{0U}, "rank 0 exited"));
  EXPECT_EQ(executor_.Verdict({})->message(), "rank 1 left");
  const std::jthread reporter([this] {
    executor_.OnFault(MakeFault(v1::Fault::CAUSE_SIGNAL, std::array{1U}, "rank 1 was killed"));
    executor_.OnFault(MakeFault(v1::Fault::CAUSE_POD_LOST, std::array{1U}, "pod 1 was lost"));
  });
  EXPECT_EQ(executor_.Verdict(kPatience)->message(), "rank 1 was killed");
}

TEST_F(ExecutorTest, DropsAStaleAnUnaskedAndADuplicateReply) {
  silent_ = {0, 1};
  executor_.Start({0, 2}, request_, kPatience).reset();
  const uint64_t abandoned = request_.id();
  const auto call = executor_.Start({0, 2}, request_, kPatience);
  Reply(0, abandoned, "stale");
  Reply(4, request_.id(), "unasked");
  Reply(0, request_.id(), "first");
  Reply(0, request_.id(), "again");
  Reply(1, request_.id(), "second");
  const Replies replies = *call->Wait();
  EXPECT_EQ(replies[0].read_kv() + " " + replies[1].read_kv(), "first second");
}

TEST_F(ExecutorTest, LosesARankThatAnswersWithAnotherMethodsResult) {
  request_.mutable_step();
  EXPECT_EQ(executor_.Call({2}, request_, kPatience).error().message,
            "rank 2 answered step without its result");
}

TEST_F(ExecutorTest, CloseReleasesWaitersAndLetsOnlyRecoveryThrough) {
  silent_ = {0};
  const auto call = executor_.Start({0}, request_, kPatience);
  const std::jthread closer([this] { executor_.Close({Code::kUnavailable, "bye"}); });
  EXPECT_EQ(call->Wait().error().message, "bye");
  EXPECT_EQ(executor_.Call({1}, request_, kPatience).error().message, "bye");
  request_.mutable_interrupt();
  failures_ = {{1, {Code::kInternal, "heard"}}};
  EXPECT_EQ(executor_.Call({1}, request_, kPatience).error().message, "rank 1: heard");
}

TEST_F(ExecutorTest, PairsRepliesWithCallsFromManyThreads) {
  std::vector<std::jthread> callers;
  for (uint64_t first = 0; first < 4000; first += 1000) {
    callers.emplace_back([this, first] {
      for (uint64_t offset = first; offset < first + 200; ++offset) {
        v1::RankRequest request = Read(offset);
        ASSERT_EQ(executor_.Call(kAll, request, kPatience)->back().read_kv(),
                  std::to_string(offset + 5));
      }
    });
  }
}

}  // namespace
}  // namespace tandem::agent
