#pragma once

#include <optional>
#include <vector>

#include "agent/exchange/exchange.h"
#include "agent/shm/segment.h"
#include "agent/worker/adapter_shelf.h"
#include "agent/worker/backend.h"
#include "agent/worker/kv_buffers.h"
#include "agent/worker/recorder.h"
#include "agent/worker/sampler.h"
#include "proto/rank.pb.h"

namespace tandem::worker {

// The rank's side of the execute channel: applies a step's changes, runs one batch for each set of
// adapters in use, and samples. A sequence that fails does not disturb the others, unless a batch
// as a whole fails.
//
// The runners of a group get the same steps, and keep identical slots: whatever can turn out
// differently on one rank goes through the exchange before it changes a slot. Each reports its own
// failures and KV sizes, and only the root reports tokens and finishes.
class StepRunner {
 public:
  // All must outlive the runner.
  struct Parts {
    Backend& backend;
    exchange::Exchange& exchange;
    KvBuffers& buffers;
    AdapterShelf& adapters;
    Recorder& recorder;
  };

  StepRunner(const Parts& parts, const v1::LoadModel& settings);

  void Run(const v1::Step& step, v1::StepResult& result);

  // That of the last step, but for its times.
  [[nodiscard]] shm::Work LastWork() const;

 private:
  // The sequence in a slot, from its first step until it finishes, fails or is released.
  struct Occupant {
    uint64_t sequence = 0;
    // Tokens that the slot's KV covers.
    uint32_t length = 0;
    // For the next batch: once it decodes, the token last sampled, and until then a part of the
    // prompt.
    std::optional<int32_t> last_token;
    std::vector<int32_t> prompt_part;
    bool decodes_after_prompt = false;
    std::vector<ScaledAdapter> adapters;
    // Absent until the last part of a prompt.
    std::optional<v1::Sampling> sampling;
    uint32_t max_length = 0;
  };

  // What becomes of a sequence that was due a token. The root decides.
  // The last is for one that was decoding already, and whose result is a plain token.
  enum class Fate { kFails, kFinishes, kGoesOn, kGoesOnPlainly };

  void Release(const v1::Release& release);
  void ResumeAll(const v1::Step& step, v1::StepResult& result);
  Status Resume(const v1::Resume& resume);
  void ReuseAll(const v1::Step& step, v1::StepResult& result);
  Status Reuse(const v1::PromptChunk& chunk);
  // Runs `start` for each item. One that fails on any rank leaves its slot on all.
  template <typename Item>
  void StartTogether(std::string_view name, const std::vector<const Item*>& items,
                     Status (StepRunner::*start)(const Item&), v1::StepResult& result);
  Status AddChunk(const v1::PromptChunk& chunk);
  [[nodiscard]] Status CheckInput(uint32_t slot, uint64_t end,
                                  std::span<const int32_t> tokens) const;
  // Fills `due_`.
  void FindDueSlots(const v1::Step& step);
  void Apply(const std::vector<ScaledAdapter>& adapters);
  // Of those in `due_` that have the applied adapters, and removes them there.
  void BuildBatch(v1::StepResult& result);
  void RunBatch(v1::StepResult& result);
  // Leaves a row in `shared_` for each token that wants logits, and on the root fills `details_`.
  // It fails on every rank or on none.
  Status Compute();
  void SampleAll();
  // Adds to `details_`.
  Fate Describe(const Occupant& occupant, const Result<int32_t>& picked,
                std::span<const float> logits);
  [[nodiscard]] v1::FinishReason FinishAfter(const Occupant& occupant, int32_t token) const;
  // Sets the slot up for its next step, or vacates it.
  void Advance(uint32_t slot, Fate fate, int32_t token, v1::SequenceResult& result);
  void Vacate(uint32_t slot, uint64_t sequence);
  void Fail(uint32_t slot, uint64_t sequence, const Error& error, v1::StepResult& result);

  Backend& backend_;
  const Vocabulary& vocabulary_;
  exchange::Exchange& exchange_;
  KvBuffers& buffers_;
  AdapterShelf& shelf_;
  Recorder& recorder_;
  uint32_t max_seq_len_;
  uint64_t kv_capacity_;
  size_t last_batch_sequences_ = 0;
  std::vector<std::optional<Occupant>> slots_;
  // What the backend was last given.
  std::vector<ScaledAdapter> applied_;
  // The slots that have yet to be computed in this step, in order.
  std::vector<uint32_t> due_;
  std::vector<BatchToken> batch_;
  // The indices in the batch of the tokens that want logits.
  std::vector<size_t> outputs_;
  // The results that are more than a plain token, in the order of the outputs.
  std::vector<v1::SequenceResult> details_;
  std::vector<float> shared_;
  Sampler sampler_;
};

}  // namespace tandem::worker
