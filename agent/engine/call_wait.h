#pragma once

#include <fmt/core.h>

#include <condition_variable>
#include <mutex>
#include <string_view>

#include "agent/engine/engine.h"
#include "common/clock.h"

namespace tandem::agent {

// The OpenAI clients give up after ten minutes.
inline constexpr auto kQueueTimeout = std::chrono::minutes(10);

// Waits on `changed`, with `lock` held, until `done` holds, `call` is cancelled or time runs out.
template <typename Condition>
Status WaitOnBehalfOf(const Call& call, std::string_view awaited, Duration timeout,
                      std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                      const Condition& done) {
  // gRPC's synchronous server announces no cancellation, so we ask this often.
  constexpr auto kCancelCheckInterval = std::chrono::milliseconds(50);
  const TimePoint deadline = After(timeout);
  while (!changed.wait_until(lock, std::min(deadline, After(kCancelCheckInterval)), done)) {
    lock.unlock();
    const bool cancelled = call.cancelled();
    lock.lock();
    if (cancelled) {
      return CallerGone();
    }
    if (Now() >= deadline) {
      return Error{Code::kDeadlineExceeded,
                   fmt::format("waited {:g} s for {}", ToSeconds(timeout), awaited)};
    }
  }
  return {};
}

}  // namespace tandem::agent
