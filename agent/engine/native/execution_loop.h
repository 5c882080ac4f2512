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

// What the rank has produced for a sequence since its owner last looked.
struct Progress {
  v1::Output output;
  // After a prompt: the size of the KV that the rank keeps for it.
  uint64_t kv_bytes = 0;
};

// Feeds the scheduler's steps to the rank and hands the results to the sequences' owners.
//
// Two steps are kept in flight, so the rank finds the next one waiting when it ends the current.
// Whichever thread makes a step possible submits it; the thread in Run only collects.
class ExecutionLoop {
 public:
  // A sequence's place in the loop, used by the thread that serves its call. Destroying it frees
  // the slot and whatever the rank holds for the sequence.
  class Sequence {
   public:
    Sequence(const Sequence&) = delete;
    Sequence& operator=(const Sequence&) = delete;
    ~Sequence();

    [[nodiscard]] SequenceId id() const { return id_; }

    void StartPrompt(PromptWork work);
    void StartDecode(const v1::Resume& resume);

    // Waits for at least one token, and takes no more than fit one message.
    Result<Progress> AwaitProgress();

   private:
    friend class ExecutionLoop;

    Sequence(ExecutionLoop& loop, const Call& call) : loop_(loop), call_(call) {}

    ExecutionLoop& loop_;
    const Call& call_;
    SequenceId id_ = 0;
    // Guarded by the loop's mutex. The unread tokens are bounded by the sequence's length.
    std::condition_variable changed_;
    std::deque<v1::SequenceResult> unread_;
    std::optional<Error> failure_;
  };

  ExecutionLoop(Executor& executor, const SchedulerLimits& limits, const NativeMetrics& metrics);

  // Waits for a slot on behalf of `call`, which must outlive the sequence.
  Result<std::unique_ptr<Sequence>> Admit(const Call& call);

  // Collects results until the rank is lost or Stop is called, and returns why it ended.
  Error Run();

  // Fails every sequence, present and future. The first reason stays, and is returned.
  Error Stop(const Error& reason);

 private:
  Status CollectOneStep(v1::StepResult& result);

  // These need `mutex_` held.
  void SubmitSteps();
  void Deliver(v1::SequenceResult& result);
  void FailAll(const Error& reason);
  void PublishCounts();

  Executor& executor_;
  NativeMetrics metrics_;

  std::mutex mutex_;
  std::condition_variable step_submitted_;
  Scheduler scheduler_;
  // The sequences that the scheduler knows.
  std::unordered_map<SequenceId, Sequence*> sequences_;
  SequenceId last_id_ = 0;
  v1::Step step_;
  uint64_t steps_submitted_ = 0;
  uint64_t steps_collected_ = 0;
  std::optional<Error> stopped_;
};

}  // namespace tandem::agent
