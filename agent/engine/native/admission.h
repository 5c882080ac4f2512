#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "common/result.h"

namespace tandem::agent {

using SequenceId = uint64_t;

struct AdmissionLimits {
  uint32_t groups = 1;
  // These two are each group's.
  uint32_t slots = 1;
  uint64_t kv_tokens = 1;
  uint32_t max_queue_size = 0;
};

struct Seat {
  uint32_t group = 0;
  uint32_t slot = 0;
};

// Decides when a sequence runs, and on which data-parallel group. A sequence reserves all the KV
// that it can come to need, so none is ever evicted. The groups share one queue, so that none idles
// while a request waits for another, and nothing passes its head, so that a long sequence cannot
// starve. No I/O, clock or lock.
class Admission {
 public:
  explicit Admission(const AdmissionLimits& limits);

  // Seats or queues the sequence; kResourceExhausted if the queue is full.
  // It gets the `preferred` group unless that is much busier than another.
  Status Add(SequenceId id, uint32_t kv_tokens, std::optional<uint32_t> preferred = {});

  // Each returns the sequences that are seated thanks to it.
  std::vector<SequenceId> Remove(SequenceId id);
  // A group that is closed seats nobody, but its sequences keep their seats until they are removed.
  std::vector<SequenceId> Open(uint32_t group);
  void Close(uint32_t group) { groups_[group].open = false; }
  // Changes a seated sequence's reservation. Nothing, and no change, if its group lacks the room.
  std::optional<std::vector<SequenceId>> Resize(SequenceId id, uint32_t kv_tokens);

  [[nodiscard]] std::optional<Seat> SeatOf(SequenceId id) const;

  [[nodiscard]] bool IsVacant(uint32_t group) const {
    return groups_[group].free_slots.size() == limits_.slots;
  }
  [[nodiscard]] size_t queued() const { return queue_.size(); }
  [[nodiscard]] size_t seated() const { return seated_.size(); }
  [[nodiscard]] uint64_t reserved_tokens() const;

 private:
  struct Group {
    // Lowest first: llama.cpp computes neighbouring slots in one pass.
    std::set<uint32_t> free_slots;
    uint64_t free_tokens = 0;
    bool open = true;
  };
  struct Claim {
    SequenceId id = 0;
    uint32_t kv_tokens = 0;
    std::optional<uint32_t> preferred;
    Seat seat;
  };

  bool TrySeat(Claim claim);
  std::vector<SequenceId> SeatFromQueue();

  AdmissionLimits limits_;
  std::vector<Group> groups_;
  // Equally loaded groups take turns, starting here.
  uint32_t next_group_ = 0;
  // A sequence is in one of the two. The head of the queue fits no group.
  std::deque<Claim> queue_;
  std::unordered_map<SequenceId, Claim> seated_;
};

}  // namespace tandem::agent
