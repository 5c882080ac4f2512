#pragma once

#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>

#include <atomic>
#include <optional>
#include <thread>

#include "common/clock.h"
#include "common/http/task.h"
// After task.h, which mends Boost's includes.
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>

namespace tandem::router {

class Completion;

// Carries gRPC's completions over to the event loop. gRPC 1.51's callback interface would be
// shorter, but its threads nap for 100 ms when they have been idle.
//
// It lives as long as the process: gRPC cannot shut a queue down while calls are open on it.
class CompletionQueue {
 public:
  explicit CompletionQueue(boost::asio::io_context& loop) : loop_(loop) {}

  void Start();

  // With many open, it carries completions in batches.
  void CountRequests(int change) { open_requests_ += change; }

  grpc::CompletionQueue* get() { return &queue_; }
  boost::asio::io_context& loop() { return loop_; }

 private:
  void Carry();
  // Takes along those that are ready behind `first`.
  void CarryBatch(Completion* first, bool worked);

  boost::asio::io_context& loop_;
  std::atomic<int> open_requests_ = 0;
  grpc::CompletionQueue queue_;
  std::jthread thread_;
};

// The tag of a call's one outstanding operation.
class Completion {
 public:
  explicit Completion(CompletionQueue& queue) : wake_(queue.loop()) {}

  // Whether the operation worked. After `timeout` it cancels the call, and still waits for gRPC to
  // let go of the operation's buffers.
  Task<bool> Await(grpc::ClientContext& call, Duration timeout);

  // Caps the timeout of the Await in progress, and of all later ones.
  void LimitWaits(Duration limit);

  [[nodiscard]] bool timed_out() const { return timed_out_; }

 private:
  friend class CompletionQueue;

  void Finish(bool worked);

  boost::asio::steady_timer wake_;
  Duration limit_ = Duration::max();
  std::optional<bool> outcome_;
  bool timed_out_ = false;
};

}  // namespace tandem::router
