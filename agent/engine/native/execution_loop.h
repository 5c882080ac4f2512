#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "agent/engine/engine.h"
#include "agent/engine/native/metrics.h"
#include "agent/engine/native/pace.h"
#include "agent/engine/native/scheduler.h"
#include "agent/executor/executor.h"
#include "agent/shm/plain_tokens.h"
#include "proto/config.pb.h"

namespace tandem::agent {

// What the ranks have produced for a sequence since its owner last looked.
struct Progress {
  v1::Output output;
  // After a prompt: the size of the KV that the ranks keep for it, together.
  uint64_t kv_bytes = 0;
  // How much of the prompt was not computed, because an earlier one started alike.
  uint32_t cached_tokens = 0;
};

// The longest that a step may take even though it makes progress.
Duration StepTimeout(const v1::AgentConfig& config);

// Feeds one group's steps to its ranks and hands the results to the sequences' owners.
//
// Several steps are kept in flight, so the ranks find the next one waiting when they end the
// current. Whichever thread makes a step possible submits it; the thread in Run only collects. A
// step that changes nothing and gives plain tokens allocates nothing.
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
    void StartDecode(DecodeWork work);

    // Waits for at least one token, and takes no more than fit one message. Later tokens reuse the
    // memory of `spent`.
    Result<Progress> AwaitProgress(v1::Output spent = {});

   private:
    friend class ExecutionLoop;

    ExecutionLoop& loop_;
    const Call& call_;
    const SequenceId id_;
    const uint32_t slot_;
    // Shared, because the loop notifies it without the mutex, when this may have gone.
    const std::shared_ptr<std::condition_variable> changed_ =
        std::make_shared<std::condition_variable>();
    // Guarded by the loop's mutex. The unread tokens are bounded by the sequence's length.
    v1::Output unread_;
    uint64_t kv_bytes_ = 0;
    std::optional<Error> failure_;
    // A rank that fails in a step from the first to the last may have failed because of it. For a
    // suspect that decodes, only the first counts until it has given a token.
    uint64_t first_step_ = 0;
    uint64_t last_step_ = 0;
    bool is_unproven_suspect_ = false;
    uint32_t cached_tokens_ = 0;
  };

  // The executor and the metrics must outlive this. Steps are numbered from `last_step` + 1.
  ExecutionLoop(Executor& executor, RankRange ranks, const v1::AgentConfig& config,
                const NativeMetrics& metrics, uint64_t last_step, bool can_cut_kv);

  // Collects results until a step fails or Stop is called, and returns why it ended. A step that is
  // being waited for ends when the executor is closed. The sequences wait for Stop.
  v1::Fault Run();

  // Fails every sequence, present and future: with kAborted those that were computed in the fault's
  // step, and with kUnavailable the others.
  void Stop(const v1::Fault& fault);
  // As Stop, for ranks that are well: Run then ends only when they have answered every step, with a
  // fault that blames none.
  void Retire(const std::string& reason);

  // How much of such a prompt the ranks would not have to compute now.
  [[nodiscard]] uint32_t CachedTokens(const PromptWork& work);

  // Before the first step. One makes the ranks wait for the agent, as a baseline needs.
  void LimitStepsInFlight(size_t most) { most_in_flight_ = most; }

  void UnloadAdapter(uint32_t id);
  [[nodiscard]] uint64_t last_step();

 private:
  // Takes every result that has come, and only then wakes the sequences' owners, unless the next
  // result is due before the next round.
  std::optional<v1::Fault> CollectSteps();

  // These need `mutex_` held. The first lets go of it while it waits.
  std::optional<v1::Fault> CollectOldestStep(std::unique_lock<std::mutex>& lock);
  void SubmitSteps();
  void NoteNewcomers(const v1::Step& step);
  void Deliver(v1::SequenceResult& result);
  void Deliver(const shm::PlainToken& token);
  // Null if it has left, or failed, while its step was in flight. Otherwise it is due to be woken.
  Sequence* Recipient(SequenceId id);

  Executor& executor_;
  const RankRange ranks_;
  const Duration step_timeout_;
  const NativeMetrics& metrics_;

  std::mutex mutex_;
  std::condition_variable step_submitted_;
  Scheduler scheduler_;
  std::unordered_map<SequenceId, Sequence*> sequences_;
  v1::RankRequest request_;
  // Oldest first. Only the thread in Run removes one.
  std::vector<std::unique_ptr<Executor::Pending>> in_flight_;
  std::vector<std::unique_ptr<Executor::Pending>> spare_calls_;
  size_t wanted_in_flight_ = kFewestStepsInFlight;
  size_t most_in_flight_ = kMostStepsInFlight;
  // The latest steps that a suspect had to itself.
  std::set<uint64_t> solo_steps_;
  std::optional<v1::Fault> stopped_;
  bool is_retired_ = false;

  // The rest are for the thread in Run. The time is the last step's, as its root told it.
  Duration step_time_{};
  std::vector<std::shared_ptr<std::condition_variable>> to_wake_;
  TimePoint next_round_;
};

}  // namespace tandem::agent
