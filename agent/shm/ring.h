#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "agent/shm/doorbell.h"
#include "common/clock.h"
#include "common/result.h"

namespace tandem::shm {

// The shared part of a ring; all zeros is an empty, open one. See docs/worker-protocol.md.
// Each position has a cache line to itself, because only one side writes it.
struct RingState {
  // Bytes ever written and read. They do not wrap; the offset is the position modulo the capacity.
  alignas(64) std::atomic<uint64_t> written;
  alignas(64) std::atomic<uint64_t> consumed;
  alignas(64) Doorbell has_data;
  Doorbell has_space;
  std::atomic<uint32_t> closed;
};

static_assert(std::atomic<uint64_t>::is_always_lock_free);
static_assert(sizeof(RingState) == 192 && offsetof(RingState, consumed) == 64 &&
              offsetof(RingState, has_data) == 128 && offsetof(RingState, closed) == 136);

// Passes messages from one writing thread to one reading thread. A message may be larger than the
// ring: it then flows through in parts. The peer may be broken, so what it stores is checked.
//
// A failure in the middle of a message closes the ring, so nobody ever sees a torn one.
class Ring {
 public:
  static constexpr size_t kMaxMessageBytes = 32 << 20;

  Ring(RingState& state, std::span<char> data) : state_(&state), data_(data) {}

  Status Write(std::string_view message, TimePoint deadline);

  // kDeadlineExceeded, with the ring intact, if no message has begun by the deadline.
  // kUnavailable once the ring is closed and empty.
  Status Read(std::string& message, TimePoint deadline);

  // Wakes both sides. Any thread may call it.
  void Close();

 private:
  Status Put(std::string_view bytes, uint64_t& position, TimePoint deadline);
  Status Take(std::span<char> bytes, uint64_t& position, TimePoint deadline);
  Status ReadBegunMessage(std::string& message, TimePoint deadline);
  Status AwaitData(uint64_t position, TimePoint deadline);
  void PublishWritten(uint64_t position);
  void PublishConsumed(uint64_t position);

  RingState* state_;
  std::span<char> data_;
};

}  // namespace tandem::shm
