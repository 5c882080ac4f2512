#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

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

// What a rank shows of its health. The counters wrap, so only a change means anything. The fields
// are read one by one, and a broken rank may have written anything.
struct Vitals {
  // Zero until the rank begins to serve its channels. From then on it changes every 200 ms.
  uint32_t heartbeat = 0;
  // Changes at each step's start and end, at each sum, and inside a long Forward.
  uint32_t progress = 0;
  // The step in hand, or the one in which the rank died. Zero between steps.
  uint64_t step = 0;
  // The peer that it waited for in the exchange, as of the last heartbeat.
  std::optional<uint32_t> awaited_rank;
};

// What some steps came to. It is only shown to people, and as little to be trusted as the vitals.
struct Work {
  uint64_t steps = 0;
  std::chrono::nanoseconds step_time{};
  // The part of that in which the rank waited for its peers.
  std::chrono::nanoseconds wait_time{};
  uint64_t batched_sequences = 0;
  // After the last step: the sequences in its slots, and the share of its KV that they fill.
  uint32_t sequences = 0;
  float kv_usage = 0;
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

  [[nodiscard]] Vitals vitals() const;
  // The rank calls these, from any thread.
  void Beat(std::optional<uint32_t> awaited_rank) const;
  void NoteProgress() const;
  // It counts as progress too.
  void SetStep(uint64_t step) const;

  // Since the rank began. Only its execute thread adds to it.
  [[nodiscard]] Work work() const;
  void AddWork(const Work& work) const;

 private:
  explicit Segment(SharedMemory memory) : memory_(std::move(memory)) {}

  SharedMemory memory_;
};

}  // namespace tandem::shm
