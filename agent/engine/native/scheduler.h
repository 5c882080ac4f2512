#pragma once

#include <cstdint>
#include <deque>
#include <set>
#include <unordered_map>
#include <vector>

#include "agent/engine/native/admission.h"
#include "agent/engine/native/prefix_cache.h"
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
  // As PrefixCache takes it.
  std::string weights;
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
  explicit Scheduler(uint32_t max_batch_tokens, uint64_t last_step = 0,
                     const PrefixCache::Limits& prefixes = {})
      : max_batch_tokens_(max_batch_tokens), prefixes_(prefixes), last_step_(last_step) {}

  void StartPrompt(SequenceId id, uint32_t slot, PromptWork work);
  void StartDecode(SequenceId id, uint32_t slot, DecodeWork work);

  // The ranks have reported that the sequence runs no further. They keep its KV until Release.
  void Finish(SequenceId id);

  // The ranks hold the KV of its whole prompt, which may thus be kept.
  void NoteExport(SequenceId id);
  // If it started from an earlier prompt's KV, that is not used again.
  void NoteFailure(SequenceId id);

  // After this, the slot may be given to another sequence.
  void Release(SequenceId id, uint32_t slot);

  // After the release of the last sequence that used it.
  void UnloadAdapter(uint32_t id) { unloaded_adapters_.push_back(id); }

  [[nodiscard]] uint64_t last_step() const { return last_step_; }

  [[nodiscard]] const PrefixCache& prefixes() const { return prefixes_; }

  // Fills `step`; false if a step would do nothing. It does not need the previous step's result.
  bool NextStep(v1::Step& step);

 private:
  struct PendingPrompt {
    SequenceId id;
    uint32_t slot;
    PromptWork work;
    // Or found cached.
    size_t tokens_sent = 0;
  };

  // A prompt from its first part until its release.
  struct BegunPrompt {
    // Zero for none.
    SequenceId reused = 0;
    bool is_exported = false;
    // These two come with its last part.
    std::string weights;
    std::vector<int32_t> tokens;
  };

  void AddResumes(v1::Step& step);
  void AddPromptChunks(v1::Step& step, size_t budget);
  void Begin(PendingPrompt& prompt, v1::PromptChunk& chunk);

  uint32_t max_batch_tokens_;
  PrefixCache prefixes_;
  std::unordered_map<SequenceId, BegunPrompt> begun_;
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
