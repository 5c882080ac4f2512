#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "common/result.h"
#include "proto/rank.pb.h"

namespace tandem::agent {

using SequenceId = uint64_t;

struct SchedulerLimits {
  uint32_t slots = 1;
  uint32_t max_batch_tokens = 1;
  uint32_t max_queue_size = 0;
};

struct PromptWork {
  std::vector<int32_t> tokens;
  v1::Sampling sampling;
  uint32_t max_length = 0;
};

// Continuous batching: decides which sequence gets a KV slot, and what each step changes. Slots and
// prompt tokens both go out in order of arrival, so nothing starves. No I/O, clock or lock.
class Scheduler {
 public:
  explicit Scheduler(const SchedulerLimits& limits);

  // Gives the sequence a slot, or a place in the queue; kResourceExhausted if that is full.
  Status Add(SequenceId id);

  // Frees whatever the sequence holds. Returns the sequence that gets its slot, if any.
  std::optional<SequenceId> Remove(SequenceId id);

  [[nodiscard]] bool HasSlot(SequenceId id) const { return slot_of_.contains(id); }

  // Each needs the sequence to have a slot. `resume` gets its sequence and slot filled in.
  void StartPrompt(SequenceId id, PromptWork work);
  void StartDecode(SequenceId id, v1::Resume resume);

  // The rank has reported that the sequence runs no further. It keeps its slot until Remove.
  void Finish(SequenceId id);

  // Fills `step`; false if a step would do nothing. It does not need the previous step's result.
  bool NextStep(v1::Step& step);

  [[nodiscard]] size_t queued() const { return queue_.size(); }
  [[nodiscard]] size_t admitted() const { return slot_of_.size(); }

 private:
  struct PendingPrompt {
    SequenceId id;
    PromptWork work;
    size_t tokens_sent = 0;
  };

  void Admit(SequenceId id);
  void AddPromptChunks(v1::Step& step, size_t budget);

  SchedulerLimits limits_;
  // A sequence is in `queue_` or in `slot_of_`, never both; the queue is empty while a slot is
  // free.
  std::deque<SequenceId> queue_;
  std::unordered_map<SequenceId, uint32_t> slot_of_;
  // Lowest first: llama.cpp computes neighbouring slots in one pass.
  std::set<uint32_t> free_slots_;
  std::set<SequenceId> decoding_;
  // Changes that the rank has not been told yet.
  std::deque<PendingPrompt> prompts_;
  std::vector<v1::Resume> resumes_;
  std::vector<v1::Release> releases_;
  uint64_t last_step_ = 0;
};

}  // namespace tandem::agent
