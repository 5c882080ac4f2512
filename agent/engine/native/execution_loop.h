#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "agent/engine/engine.h"
#include "agent/engine/native/metrics.h"
#include "agent/engine/native/scheduler.h"
#include "agent/executor/executor.h"

namespace tandem::agent {

// What the ranks have produced for a sequence since its owner last looked.
struct Progress {
  v1::Output output;
  // After a prompt: the size of the KV that the ranks keep for it, together.
  uint64_t kv_bytes = 0;
};

// Feeds one group's steps to its ranks and hands the results to the sequences' owners.
//
// Two steps are kept in flight, so the ranks find the next one waiting when they end the current.
// Whichever thread makes a step possible submits it; the thread in Run only collects.
class ExecutionLoop {
 public:
  // A sequence's place in the loop, used by the thread that serves its call. Destroying it frees
  // whatever the ranks hold for the sequence, and must come before its slot is given away.
  class Sequence {
   public:
    // The loop and the call must outlive this.
    Sequence(ExecutionLoop& loop, const Call& call, SequenceId id, uint32_t slot);
    Sequence(const Sequence&) = delete;
    Sequence& operator=(const Sequence&) = delete;
    ~Sequence();

    void StartPrompt(PromptWork work);
    void StartDecode(const v1::Resume& resume);

    // Waits for at least one token, and takes no more than fit one message.
    Result<Progress> AwaitProgress();

   private:
    friend class ExecutionLoop;

    ExecutionLoop& loop_;
    const Call& call_;
    const SequenceId id_;
    const uint32_t slot_;
    // Guarded by the loop's mutex. The unread tokens are bounded by the sequence's length.
    std::condition_variable changed_;
    std::deque<v1::SequenceResult> unread_;
    std::optional<Error> failure_;
  };

  // The executor and the metrics must outlive this.
  ExecutionLoop(Executor& executor, RankRange ranks, uint32_t max_batch_tokens,
                const NativeMetrics& metrics);

  // Collects results until a step fails or Stop is called, and returns why it ended. A step that is
  // being waited for ends when the executor is closed.
  Error Run();

  // Fails every sequence, present and future. The first reason stays, and is returned.
  Error Stop(const Error& reason);

 private:
  Status CollectOneStep();

  // These need `mutex_` held.
  void SubmitSteps();
  void Deliver(v1::SequenceResult& result);

  Executor& executor_;
  const RankRange ranks_;
  const NativeMetrics& metrics_;

  std::mutex mutex_;
  std::condition_variable step_submitted_;
  Scheduler scheduler_;
  std::unordered_map<SequenceId, Sequence*> sequences_;
  v1::RankRequest request_;
  // Oldest first. Only the thread in Run removes one.
  std::deque<std::unique_ptr<Executor::Pending>> in_flight_;
  std::optional<Error> stopped_;
};

}  // namespace tandem::agent
