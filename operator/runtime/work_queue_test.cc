#include "operator/runtime/work_queue.h"

#include <gtest/gtest.h>

#include <future>

namespace tandem::runtime {
namespace {

using namespace std::chrono_literals;

class WorkQueueTest : public ::testing::Test {
 protected:
  // Takes the key, which must come due after just this long.
  void TakeAfter(Duration delay) {
    now_ += delay - 1ms;
    ASSERT_EQ(queue_.TryTake(), std::nullopt);
    now_ += 1ms;
    ASSERT_EQ(queue_.TryTake(), key_);
  }

  const WorkQueue::Key key_{"space", "a"};
  TimePoint now_;
  WorkQueue queue_{[this] { return now_; }};
};

TEST_F(WorkQueueTest, AKeyAddedWhileHeldRunsOnceMoreAfterwards) {
  queue_.Add(key_);
  queue_.Add(key_);
  EXPECT_EQ(queue_.depth(), 1);
  ASSERT_EQ(queue_.TryTake(), key_);
  queue_.Add(key_);
  queue_.Add(key_);
  EXPECT_EQ(queue_.TryTake(), std::nullopt);
  queue_.Succeed(key_);
  ASSERT_EQ(queue_.TryTake(), key_);
  queue_.Succeed(key_);
  EXPECT_EQ(queue_.TryTake(), std::nullopt);
}

TEST_F(WorkQueueTest, DelaysDoubleUpToALimitAndSuccessResetsThem) {
  queue_.Add(key_);
  ASSERT_EQ(queue_.TryTake(), key_);
  for (int failures = 0; failures < 20; ++failures) {
    queue_.Fail(key_);
    TakeAfter(std::min<Duration>(5ms * (1 << failures), 30s));
  }
  queue_.Succeed(key_, 7s);
  TakeAfter(7s);
  queue_.Fail(key_);
  TakeAfter(5ms);
}

TEST_F(WorkQueueTest, AFailingPassThatCausesItsOwnChangeRunsOnceASecond) {
  queue_.Add(key_);
  ASSERT_EQ(queue_.TryTake(), key_);
  for (int failures = 0; failures < 20; ++failures) {
    const bool heard_during_the_pass = failures % 2 == 0;
    if (heard_during_the_pass) {
      queue_.Add(key_);
    }
    queue_.Fail(key_);
    if (!heard_during_the_pass) {
      queue_.Add(key_);
    }
    TakeAfter(std::min<Duration>(5ms * (1 << failures), 1s));
  }
}

TEST_F(WorkQueueTest, EachPassReplacesTheTimerOfTheOneBefore) {
  for (const std::optional<Duration> again : {std::optional<Duration>(1s), {}}) {
    queue_.Add(key_);
    ASSERT_EQ(queue_.TryTake(), key_);
    queue_.Succeed(key_, again);
  }
  now_ += 10s;
  EXPECT_EQ(queue_.TryTake(), std::nullopt);
}

TEST_F(WorkQueueTest, RetriesOfAllKeysShareOneRate) {
  for (int index = 0; index < 150; ++index) {
    queue_.Add({"space", std::to_string(index)});
    queue_.Fail(*queue_.TryTake());
  }
  now_ += 1s;
  int due = 0;
  while (queue_.TryTake()) {
    ++due;
  }
  EXPECT_EQ(due, 110);
}

TEST_F(WorkQueueTest, AWaitingWorkerWakesForAKeyATimerAndAStop) {
  WorkQueue queue;
  std::stop_source stop;
  const auto take = [&] { return queue.Take(stop.get_token()); };

  auto taken = std::async(std::launch::async, take);
  queue.Add(key_);
  EXPECT_EQ(taken.get(), key_);

  taken = std::async(std::launch::async, take);
  queue.Succeed(key_, 10ms);
  EXPECT_EQ(taken.get(), key_);

  taken = std::async(std::launch::async, take);
  stop.request_stop();
  EXPECT_EQ(taken.get(), std::nullopt);
}

}  // namespace
}  // namespace tandem::runtime
