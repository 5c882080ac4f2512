#include "router/instances/completion_queue.h"

#include <grpcpp/alarm.h>
#include <gtest/gtest.h>

#include <boost/asio/co_spawn.hpp>
#include <deque>

namespace tandem::router {
namespace {

constexpr int kOperations = 1000;
constexpr auto kPatience = std::chrono::seconds(60);

struct Operation {
  explicit Operation(CompletionQueue& queue) : completion(queue) {}

  Completion completion;
  grpc::ClientContext call;
  grpc::Alarm alarm;
  std::optional<bool> outcome;
};

Task<void> Await(Operation& operation, int& unfinished) {
  operation.outcome = co_await operation.completion.Await(operation.call, kPatience);
  --unfinished;
}

// Has operations end all at once, every third one badly, and checks that each learns its outcome.
// Returns how many handlers the loop ran for that.
size_t HandlersForABurst(int open_requests) {
  // A queue is never destroyed.
  auto& loop = *new boost::asio::io_context(1);
  auto& queue = *new CompletionQueue(loop);
  queue.CountRequests(open_requests);
  std::deque<Operation> operations;
  int unfinished = kOperations;
  for (int index = 0; index < kOperations; ++index) {
    Operation& operation = operations.emplace_back(queue);
    boost::asio::co_spawn(loop, Await(operation, unfinished), RethrowIfAny);
    const bool fails = index % 3 == 0;
    const auto due = std::chrono::system_clock::now() + (fails ? kPatience : -kPatience);
    operation.alarm.Set(queue.get(), due, &operation.completion);
    if (fails) {
      operation.alarm.Cancel();
    }
  }
  loop.poll();
  queue.Start();
  size_t handlers = 0;
  for (const TimePoint deadline = After(kPatience); unfinished > 0 && Now() < deadline;) {
    handlers += loop.run_one_until(deadline);
  }
  for (int index = 0; index < kOperations; ++index) {
    EXPECT_EQ(operations[index].outcome, std::optional(index % 3 != 0)) << index;
  }
  return handlers;
}

TEST(CompletionQueue, GathersCompletionsFrom64OpenRequestsOnAndLosesNone) {
  const size_t one_by_one = HandlersForABurst(63);
  EXPECT_LT(HandlersForABurst(64), one_by_one - kOperations / 2);
}

}  // namespace
}  // namespace tandem::router
