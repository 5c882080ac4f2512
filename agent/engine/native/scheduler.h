#pragma once

#include <cstdint>
#include <deque>
#include <set>
#include <vector>

#include "agent/engine/native/admission.h"
#include "proto/rank.pb.h"

namespace tandem::agent {

struct PromptWork {
  std::vector<int32_t> tokens;
  v1::Sampling sampling;
  uint32_t max_length = 0;
  bool suspect = false;
  std::vector<v1::AppliedAdapter> adapters;
  // Whether it goes on to decode on the same ranks.
  bool decodes = false;
};

struct DecodeWork {
  // Without its sequence and slot.
  v1::Resume resume;
  bool suspect = false;
};

// Continuous batching for one data-parallel group: decides what each step changes. Running
// sequences get their token first, and the rest of the budget goes to prompts in order of arrival,
// so a long prompt is spread over several steps and cannot starve. No I/O, clock or lock.
//
// A suspect shares its prompt's steps, or the step in which it resumes, with no other sequence. If
// a rank fails in one of those, it is clear why.
class Scheduler {
 public:
  // Steps are numbered from `last_step` + 1.
  explicit Scheduler(uint32_t max_batch_tokens, uint64_t last_step = 0)
      : max_batch_tokens_(max_batch_tokens), last_step_(last_step) {}

  void StartPrompt(SequenceId id, uint32_t slot, PromptWork work);
  void StartDecode(SequenceId id, uint32_t slot, DecodeWork work);

  // The ranks have reported that the sequence runs no further. They keep its KV until Release.
  void Finish(SequenceId id);

  // After this, the slot may be given to another sequence.
  void Release(SequenceId id, uint32_t slot);

  // After the release of the last sequence that used it.
  void UnloadAdapter(uint32_t id) { unloaded_adapters_.push_back(id); }

  [[nodiscard]] uint64_t last_step() const { return last_step_; }

  // Fills `step`; false if a step would do nothing. It does not need the previous step's result.
  bool NextStep(v1::Step& step);

 private:
  struct PendingPrompt {
    SequenceId id;
    uint32_t slot;
    PromptWork work;
    size_t tokens_sent = 0;
  };

  void AddResumes(v1::Step& step);
  void AddPromptChunks(v1::Step& step, size_t budget);

  uint32_t max_batch_tokens_;
  std::set<SequenceId> decoding_;
  // Changes that the ranks have not been told yet.
  std::deque<PendingPrompt> prompts_;
  std::deque<DecodeWork> resumes_;
  std::vector<v1::Release> releases_;
  std::vector<uint32_t> unloaded_adapters_;
  uint64_t last_step_;
  bool last_was_a_suspects_ = false;
};

}  // namespace tandem::agent
