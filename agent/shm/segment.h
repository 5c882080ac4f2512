#pragma once

#include <cstddef>
#include <cstdint>

#include "agent/shm/ring.h"
#include "agent/shm/shared_memory.h"
#include "common/result.h"
#include "common/unique_fd.h"

namespace tandem::shm {

// Separate channels keep a tokenizer call, a KV transfer or a question about a stuck step from
// waiting behind that step. Errors flow only towards the agent.
enum class Channel { kExecute, kControl, kKv, kRecovery, kError };

// The descriptor on which a rank inherits its segment.
inline constexpr int kSegmentFd = 3;

// What a rank knows before its first message.
struct RankIdentity {
  // In the instance.
  uint32_t rank = 0;
  uint32_t threads = 1;
};

// The memory that an agent shares with one rank. The layout is in docs/worker-protocol.md.
class Segment {
 public:
  static Result<Segment> Create(RankIdentity identity = {});
  static Result<Segment> Attach(UniqueFd fd);

  static size_t bytes();
  [[nodiscard]] int fd() const { return memory_.fd(); }
  [[nodiscard]] RankIdentity identity() const;

  // The rings are valid while the segment lives.
  [[nodiscard]] Ring ToRank(Channel channel) const;
  [[nodiscard]] Ring ToAgent(Channel channel) const;
  void CloseRings() const;

  // From 0 to 1. The rank sets it.
  [[nodiscard]] float load_progress() const;
  void set_load_progress(float fraction) const;

 private:
  explicit Segment(SharedMemory memory) : memory_(std::move(memory)) {}

  SharedMemory memory_;
};

}  // namespace tandem::shm
