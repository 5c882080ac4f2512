#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "agent/shm/doorbell.h"
#include "agent/shm/spinner.h"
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

// Passes messages from one writing thread to one reading thread, each with a Ring of its own over
// the same memory. A message may be larger than the ring: it then flows through in parts. The peer
// may be broken, so what it stores is checked.
//
// A failure in the middle of a message closes the ring, so nobody ever sees a torn one.
class Ring {
 public:
  static constexpr size_t kMaxMessageBytes = 64 << 20;
  // The rest of a message follows its start at the speed of a memory copy. One that takes longer
  // than this has been cut short.
  static constexpr Duration kRestOfMessageTimeout = std::chrono::seconds(10);

  // How one side waits. The other need not know.
  struct Waiting {
    // How long to stay awake before sleeping, for waits so short that a wake-up would dominate.
    // Even with none, it stays awake briefly if its last wait was brief.
    Duration spin = Duration::zero();
    // What a begun message is allowed even past the deadline. Without it, a reader whose deadline
    // falls just after the start would break the ring.
    Duration grace = kRestOfMessageTimeout;
    // What it is allowed at most, however far off the deadline is.
    Duration limit = kRestOfMessageTimeout;
  };

  Ring(RingState& state, std::span<char> data) : state_(&state), data_(data) {}

  void set_waiting(const Waiting& waiting) { waiting_ = waiting; }

  Status Write(std::string_view message, TimePoint deadline);
  // One message, made of the parts.
  Status WriteParts(std::initializer_list<std::string_view> parts, TimePoint deadline);

  // For the writer: whether Write would finish without waiting, as it does on a closed ring.
  [[nodiscard]] bool HasRoomFor(size_t message_bytes) const;
  // For anyone: what has been written and not read, a moment ago.
  [[nodiscard]] uint64_t unread_bytes() const {
    // In this order the difference is never negative, unless the peer is broken.
    const uint64_t consumed = state_->consumed.load();
    return std::min<uint64_t>(state_->written.load() - consumed, data_.size());
  }
  // For the reader: waits until a message has begun or the ring is closed. False if neither
  // has happened by the deadline.
  [[nodiscard]] bool AwaitReadable(TimePoint deadline);

  // kDeadlineExceeded, with the ring intact, if no message has begun by the deadline.
  // kUnavailable once the ring is closed and empty. kDataLoss if a message breaks off.
  Status Read(std::string& message, TimePoint deadline);

  // As Read, for a reader to whom silence is no fault: it waits until the ring is closed.
  Status Await(std::string& message);

  // Wakes both sides. Any thread may call it.
  void Close();
  [[nodiscard]] bool closed() const { return state_->closed.load() != 0; }

 private:
  // The deadline for the rest of a begun message. Few need it, so the clock is read only then.
  struct RestDeadline {
    TimePoint asked;
    std::optional<TimePoint> end;
  };

  Status Put(std::string_view bytes, uint64_t& position, TimePoint deadline);
  Status Take(std::span<char> bytes, uint64_t& position, RestDeadline& deadline);
  Status ReadBegunMessage(std::string& message, TimePoint deadline);
  template <typename Condition>
  bool Wait(Doorbell& doorbell, TimePoint deadline, const Condition& condition);
  Status AwaitData(TimePoint deadline);
  Status AwaitRest(RestDeadline& deadline);
  Status AwaitRoom(uint64_t position, TimePoint deadline);
  [[nodiscard]] bool HasData() const;
  void PublishWritten(uint64_t position);
  void PublishConsumed(uint64_t position);

  RingState* state_;
  std::span<char> data_;
  Waiting waiting_;
  Spinner spinner_;
  bool last_wait_was_brief_ = false;
  // For the writer: a position up to which the ring is known to be free. Looking at `consumed` for
  // each message would take its cache line from the reader.
  uint64_t free_until_ = 0;
};

}  // namespace tandem::shm
