#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "common/clock.h"

namespace tandem::agent {

// Puts a bounded queue and a thread before a destination that can block, so that senders never do.
// Any thread may use it. The owner must unblock the destination before it destroys this; what is
// still queued then is dropped.
template <typename Message>
class Outbox {
 public:
  using Deliver = std::function<void(const Message&)>;

  Outbox(size_t max_bytes, Deliver deliver) : max_bytes_(max_bytes), deliver_(std::move(deliver)) {}

  // False if there is no room for `bytes` more. An empty outbox takes any size.
  [[nodiscard]] bool Post(Message message, size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (!queue_.empty() && queued_bytes_ + bytes > max_bytes_) {
      return false;
    }
    queue_.push_back({std::move(message), bytes});
    queued_bytes_ += bytes;
    if (!thread_.joinable()) {
      thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
    }
    changed_.notify_all();
    return true;
  }

  // Saves the hop between threads: if nothing is queued, runs `attempt`, which must not block and
  // says whether it has delivered.
  template <typename Attempt>
  [[nodiscard]] bool Bypass(const Attempt& attempt) {
    const std::lock_guard lock(mutex_);
    return queue_.empty() && attempt();
  }

  // Waits until all has been delivered, or until the deadline.
  void Flush(TimePoint deadline) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, deadline, [this] { return queue_.empty(); });
  }

 private:
  struct Entry {
    Message message;
    size_t bytes;
  };

  void Run(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [this] { return !queue_.empty(); }) &&
           !stop.stop_requested()) {
      const Entry& entry = queue_.front();
      lock.unlock();
      deliver_(entry.message);
      lock.lock();
      queued_bytes_ -= entry.bytes;
      queue_.pop_front();
      changed_.notify_all();
    }
  }

  const size_t max_bytes_;
  const Deliver deliver_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  // The front stays while it is being delivered, so an empty queue means an unused destination.
  std::deque<Entry> queue_;
  size_t queued_bytes_ = 0;
  // Started by the first Post, which for most rings never comes.
  std::jthread thread_;
};

}  // namespace tandem::agent
