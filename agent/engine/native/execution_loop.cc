#include "agent/engine/native/execution_loop.h"

#include "agent/engine/native/call_wait.h"
#include "agent/shm/endpoint.h"

namespace tandem::agent {
namespace {

constexpr uint64_t kStepsInFlight = 2;
// The ring has room for every step in flight, so a submit waits only on a broken rank.
constexpr auto kSubmitTimeout = std::chrono::seconds(10);
// A full batch of a large model takes minutes on a CPU.
constexpr auto kStepTimeout = std::chrono::minutes(10);
// The OpenAI clients give up after ten minutes.
constexpr auto kQueueTimeout = std::chrono::minutes(10);
// A prompt's first token may come after the steps of every other admitted prompt.
constexpr auto kTokenTimeout = std::chrono::minutes(30);
// A slow reader's backlog, with candidates, could otherwise pass gRPC's 4 MiB limit on a message.
constexpr int kMaxTokensPerOutput = 256;

}  // namespace

ExecutionLoop::Sequence::~Sequence() {
  const std::lock_guard lock(loop_.mutex_);
  loop_.sequences_.erase(id_);
  if (const auto successor = loop_.scheduler_.Remove(id_)) {
    loop_.sequences_.at(*successor)->changed_.notify_one();
  }
  loop_.PublishCounts();
  loop_.SubmitSteps();
}

void ExecutionLoop::Sequence::StartPrompt(PromptWork work) {
  const std::lock_guard lock(loop_.mutex_);
  loop_.scheduler_.StartPrompt(id_, std::move(work));
  loop_.SubmitSteps();
}

void ExecutionLoop::Sequence::StartDecode(const v1::Resume& resume) {
  const std::lock_guard lock(loop_.mutex_);
  loop_.scheduler_.StartDecode(id_, resume);
  loop_.SubmitSteps();
}

Result<Progress> ExecutionLoop::Sequence::AwaitProgress() {
  std::unique_lock lock(loop_.mutex_);
  const auto has_news = [this] { return !unread_.empty() || failure_; };
  TANDEM_RETURN_IF_ERROR(WaitOnBehalfOf(call_, "a token", kTokenTimeout, changed_, lock, has_news));
  if (unread_.empty()) {
    return *failure_;
  }
  Progress progress;
  while (!unread_.empty() && progress.output.tokens_size() < kMaxTokensPerOutput) {
    v1::SequenceResult& result = unread_.front();
    progress.output.add_tokens()->Swap(result.mutable_token());
    progress.output.set_finish_reason(result.finish_reason());
    progress.kv_bytes = result.kv_bytes();
    unread_.pop_front();
  }
  return progress;
}

ExecutionLoop::ExecutionLoop(Executor& executor, const SchedulerLimits& limits,
                             const NativeMetrics& metrics)
    : executor_(executor), metrics_(metrics), scheduler_(limits) {}

Result<std::unique_ptr<ExecutionLoop::Sequence>> ExecutionLoop::Admit(const Call& call) {
  // Made before the lock, because its destructor takes that too.
  std::unique_ptr<Sequence> sequence(new Sequence(*this, call));
  std::unique_lock lock(mutex_);
  if (stopped_) {
    return *stopped_;
  }
  sequence->id_ = ++last_id_;
  TANDEM_RETURN_IF_ERROR(scheduler_.Add(sequence->id_));
  sequences_[sequence->id_] = sequence.get();
  PublishCounts();
  const auto decided = [&] { return scheduler_.HasSlot(sequence->id_) || stopped_; };
  TANDEM_RETURN_IF_ERROR(
      WaitOnBehalfOf(call, "a free slot", kQueueTimeout, sequence->changed_, lock, decided));
  if (stopped_) {
    return *stopped_;
  }
  return sequence;
}

Error ExecutionLoop::Run() {
  v1::StepResult result;
  while (true) {
    if (const Status status = CollectOneStep(result); !status.ok()) {
      return Stop(status.error());
    }
  }
}

Error ExecutionLoop::Stop(const Error& reason) {
  const std::lock_guard lock(mutex_);
  FailAll(reason);
  return *stopped_;
}

Status ExecutionLoop::CollectOneStep(v1::StepResult& result) {
  std::unique_lock lock(mutex_);
  step_submitted_.wait(lock, [this] { return steps_submitted_ > steps_collected_ || stopped_; });
  if (stopped_) {
    return *stopped_;
  }
  const uint64_t expected = steps_collected_ + 1;
  lock.unlock();
  if (const Status status = executor_.Collect(result, kStepTimeout); !status.ok()) {
    return Error{Code::kUnavailable, fmt::format("rank 0 did not finish step {}: {}", expected,
                                                 status.error().message)};
  }
  if (result.number() != expected) {
    return Error{Code::kUnavailable,
                 fmt::format("rank 0 answered step {} instead of {}", result.number(), expected)};
  }
  metrics_.prompt_tokens.Increment(result.prompt_tokens());
  if (result.sequences_size() > 0) {
    metrics_.batch_sequences.Observe(result.sequences_size());
  }
  lock.lock();
  steps_collected_ = expected;
  for (v1::SequenceResult& sequence : *result.mutable_sequences()) {
    Deliver(sequence);
  }
  SubmitSteps();
  return {};
}

void ExecutionLoop::SubmitSteps() {
  while (!stopped_ && steps_submitted_ - steps_collected_ < kStepsInFlight &&
         scheduler_.NextStep(step_)) {
    if (const Status status = executor_.Submit(step_, kSubmitTimeout); !status.ok()) {
      FailAll({Code::kUnavailable, fmt::format("rank 0 did not take step {}: {}", step_.number(),
                                               status.error().message)});
      return;
    }
    ++steps_submitted_;
    step_submitted_.notify_one();
  }
}

void ExecutionLoop::Deliver(v1::SequenceResult& result) {
  if (result.has_token()) {
    metrics_.generated_tokens.Increment();
  }
  // A sequence may have left while its step was in flight.
  const auto found = sequences_.find(result.sequence());
  if (found == sequences_.end()) {
    return;
  }
  Sequence& sequence = *found->second;
  if (result.has_failure() || result.finish_reason() != v1::FINISH_REASON_NONE) {
    scheduler_.Finish(result.sequence());
  }
  if (result.has_failure()) {
    sequence.failure_ = shm::FromFailure(result.failure());
  } else {
    sequence.unread_.push_back(std::move(result));
  }
  sequence.changed_.notify_one();
}

void ExecutionLoop::FailAll(const Error& reason) {
  if (stopped_) {
    return;
  }
  stopped_ = reason;
  for (const auto& [id, sequence] : sequences_) {
    sequence->failure_ = reason;
    sequence->changed_.notify_one();
  }
  step_submitted_.notify_one();
}

void ExecutionLoop::PublishCounts() {
  metrics_.queued_sequences.Set(scheduler_.queued());
  metrics_.admitted_sequences.Set(scheduler_.admitted());
}

}  // namespace tandem::agent
