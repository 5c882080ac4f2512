#include "agent/engine/native/execution_loop.h"

#include <array>
#include <limits>

#include "agent/engine/call_wait.h"
#include "agent/executor/fold.h"
#include "agent/shm/endpoint.h"

namespace tandem::agent {
namespace {

// A full batch of a large model takes minutes on a CPU.
constexpr std::chrono::seconds kLongestStep = std::chrono::minutes(10);
constexpr uint64_t kEveryStep = std::numeric_limits<uint64_t>::max();
// A prompt's first token may come after the steps of every other admitted prompt.
constexpr auto kTokenTimeout = std::chrono::minutes(30);
// A slow reader's backlog, with candidates, could otherwise pass the limit on a message.
constexpr int kMaxTokensPerOutput = 256;

PrefixCache::Limits PrefixLimits(const v1::NativeConfig& config, bool can_cut_kv) {
  return {.tokens = can_cut_kv ? config.prefix_cache_tokens() : 0,
          .fits_within_prompt = config.kv_cache_tokens() > 0};
}

}  // namespace

// A step also waits for the one before it. There are more only while they are short.
Duration StepTimeout(const v1::AgentConfig& config) {
  return std::max(kLongestStep, std::chrono::seconds(config.hang_timeout_seconds())) *
         kFewestStepsInFlight;
}

ExecutionLoop::Sequence::Sequence(ExecutionLoop& loop, const Call& call, SequenceId id,
                                  uint32_t slot)
    : loop_(loop), call_(call), id_(id), slot_(slot) {
  const std::lock_guard lock(loop_.mutex_);
  loop_.sequences_[id_] = this;
  if (loop_.stopped_) {
    failure_ = {Code::kUnavailable, loop_.stopped_->message()};
  }
}

ExecutionLoop::Sequence::~Sequence() {
  const std::lock_guard lock(loop_.mutex_);
  loop_.sequences_.erase(id_);
  loop_.scheduler_.Release(id_, slot_);
  loop_.SubmitSteps();
}

void ExecutionLoop::Sequence::StartPrompt(PromptWork work) {
  const std::lock_guard lock(loop_.mutex_);
  loop_.scheduler_.StartPrompt(id_, slot_, std::move(work));
  loop_.SubmitSteps();
}

void ExecutionLoop::Sequence::StartDecode(DecodeWork work) {
  const std::lock_guard lock(loop_.mutex_);
  is_unproven_suspect_ = work.suspect;
  loop_.scheduler_.StartDecode(id_, slot_, std::move(work));
  loop_.SubmitSteps();
}

Result<Progress> ExecutionLoop::Sequence::AwaitProgress(v1::Output spent) {
  spent.Clear();
  Progress progress{.output = std::move(spent)};
  std::unique_lock lock(loop_.mutex_);
  const auto has_news = [this] { return !unread_.tokens().empty() || failure_; };
  TANDEM_RETURN_IF_ERROR(
      WaitOnBehalfOf(call_, "a token", kTokenTimeout, *changed_, lock, has_news));
  if (unread_.tokens().empty()) {
    return *failure_;
  }
  progress.kv_bytes = kv_bytes_;
  progress.cached_tokens = cached_tokens_;
  if (unread_.tokens_size() <= kMaxTokensPerOutput) {
    progress.output.Swap(&unread_);
    return progress;
  }
  for (int index = 0; index < kMaxTokensPerOutput; ++index) {
    progress.output.add_tokens()->Swap(unread_.mutable_tokens(index));
  }
  unread_.mutable_tokens()->DeleteSubrange(0, kMaxTokensPerOutput);
  return progress;
}

ExecutionLoop::ExecutionLoop(Executor& executor, RankRange ranks, const v1::AgentConfig& config,
                             const NativeMetrics& metrics, uint64_t last_step, bool can_cut_kv)
    : executor_(executor),
      ranks_(ranks),
      step_timeout_(StepTimeout(config)),
      metrics_(metrics),
      scheduler_(config.native().max_batch_tokens(), last_step,
                 PrefixLimits(config.native(), can_cut_kv)) {}

v1::Fault ExecutionLoop::Run() {
  while (true) {
    if (std::optional<v1::Fault> fault = CollectSteps()) {
      return std::move(*fault);
    }
  }
}

void ExecutionLoop::Stop(const v1::Fault& fault) {
  const std::lock_guard lock(mutex_);
  stopped_ = fault;
  const uint64_t step = fault.step();
  for (const auto& [id, sequence] : sequences_) {
    const uint64_t last =
        sequence->is_unproven_suspect_ ? sequence->first_step_ : sequence->last_step_;
    const bool took_part = step != 0 && step >= sequence->first_step_ && step <= last &&
                           (step == sequence->first_step_ || !solo_steps_.contains(step));
    if (!sequence->failure_) {
      sequence->failure_ = {took_part ? Code::kAborted : Code::kUnavailable, fault.message()};
    }
    sequence->changed_->notify_one();
  }
  step_submitted_.notify_one();
}

void ExecutionLoop::Retire(const std::string& reason) {
  std::unique_lock lock(mutex_);
  is_retired_ = true;
  lock.unlock();
  Stop(MakeFault(v1::Fault::CAUSE_REPORTED, {}, reason));
}

uint32_t ExecutionLoop::CachedTokens(const PromptWork& work) {
  const std::lock_guard lock(mutex_);
  const auto match = scheduler_.prefixes().Find(work.weights, work.tokens);
  return match ? match->common : 0;
}

void ExecutionLoop::UnloadAdapter(uint32_t id) {
  const std::lock_guard lock(mutex_);
  scheduler_.UnloadAdapter(id);
  SubmitSteps();
}

uint64_t ExecutionLoop::last_step() {
  const std::lock_guard lock(mutex_);
  return scheduler_.last_step();
}

std::optional<v1::Fault> ExecutionLoop::CollectSteps() {
  std::unique_lock lock(mutex_);
  step_submitted_.wait(lock, [this] { return !in_flight_.empty() || stopped_; });
  if (stopped_ && (!is_retired_ || in_flight_.empty())) {
    return stopped_;
  }
  std::optional<v1::Fault> fault = CollectOldestStep(lock);
  for (size_t left = in_flight_.size();
       !fault && !stopped_ && left > 0 && in_flight_.front()->settled(); --left) {
    fault = CollectOldestStep(lock);
  }
  if (!fault) {
    SubmitSteps();
  }
  // If that result is late after all, the owners find their tokens when they look for a hang-up.
  const bool is_next_due = step_time_ > Duration::zero() && step_time_ < next_round_ - Now();
  if (!fault && !in_flight_.empty() && is_next_due) {
    return std::nullopt;
  }
  // An owner that has come for its tokens unasked is listed again.
  next_round_ = After(RoundTime(std::min(to_wake_.size(), sequences_.size())));
  lock.unlock();
  for (const auto& changed : to_wake_) {
    changed->notify_one();
  }
  to_wake_.clear();
  return fault;
}

std::optional<v1::Fault> ExecutionLoop::CollectOldestStep(std::unique_lock<std::mutex>& lock) {
  Executor::Pending& oldest = *in_flight_.front();
  lock.unlock();
  const Result<std::span<v1::RankReply>> replies = oldest.WaitInPlace();
  lock.lock();
  if (!replies.ok()) {
    const std::vector<uint32_t> failed = oldest.failed_ranks();
    return MakeFault(v1::Fault::CAUSE_REPORTED, failed.empty() ? ranks_.List() : failed,
                     replies.error().message);
  }
  v1::StepResult& result = FoldStep(ranks_, *replies);
  const v1::PlainTokens& plain = result.plain_tokens();
  if (!shm::IsWellFormed(plain)) {
    return MakeFault(v1::Fault::CAUSE_PROTOCOL, std::array{ranks_.first},
                     fmt::format("rank {} gave lists of tokens that disagree", ranks_.first));
  }
  const int results = result.sequences_size() + plain.ids_size();
  metrics_.prompt_tokens.Increment(result.prompt_tokens());
  metrics_.generated_tokens.Increment(plain.ids_size());
  if (results > 0) {
    metrics_.batch_sequences.Observe(results);
  }
  // These first: a member's failure takes the place of the root's token.
  for (v1::SequenceResult& sequence : *result.mutable_sequences()) {
    Deliver(sequence);
  }
  for (int index = 0; index < plain.ids_size(); ++index) {
    Deliver(shm::PlainTokenAt(plain, index));
  }
  step_time_ = std::chrono::nanoseconds(result.nanoseconds());
  wanted_in_flight_ = StepsInFlight(results, step_time_);
  spare_calls_.push_back(std::move(in_flight_.front()));
  in_flight_.erase(in_flight_.begin());
  return std::nullopt;
}

void ExecutionLoop::SubmitSteps() {
  while (!stopped_ && in_flight_.size() < std::min(wanted_in_flight_, most_in_flight_) &&
         scheduler_.NextStep(*request_.mutable_step())) {
    NoteNewcomers(request_.step());
    if (spare_calls_.empty()) {
      in_flight_.push_back(executor_.Start(ranks_, request_, step_timeout_));
    } else {
      in_flight_.push_back(std::move(spare_calls_.back()));
      spare_calls_.pop_back();
      executor_.Restart(*in_flight_.back(), request_);
    }
    step_submitted_.notify_one();
  }
}

void ExecutionLoop::NoteNewcomers(const v1::Step& step) {
  if (step.only_resumes()) {
    solo_steps_.insert(step.number());
  }
  if (solo_steps_.size() > kMostStepsInFlight) {
    solo_steps_.erase(solo_steps_.begin());
  }
  for (const v1::PromptChunk& chunk : step.chunks()) {
    Sequence& sequence = *sequences_.at(chunk.sequence());
    if (chunk.position() == 0 || chunk.has_reuses()) {
      sequence.cached_tokens_ = chunk.position();
      sequence.first_step_ = step.number();
    }
    sequence.last_step_ = chunk.decodes() ? kEveryStep : step.number();
  }
  for (const v1::Resume& resume : step.resumes()) {
    Sequence& sequence = *sequences_.at(resume.sequence());
    sequence.first_step_ = step.number();
    sequence.last_step_ = kEveryStep;
  }
}

void ExecutionLoop::Deliver(v1::SequenceResult& result) {
  if (result.has_token()) {
    metrics_.generated_tokens.Increment();
  }
  Sequence* const recipient = Recipient(result.sequence());
  if (recipient == nullptr) {
    return;
  }
  Sequence& sequence = *recipient;
  if (!result.has_token() && !result.has_failure()) {
    *result.mutable_failure() = shm::ToFailure(
        {Code::kDataLoss, fmt::format("rank {} gave a result without a token", ranks_.first)});
  }
  if (result.has_failure() || result.finish_reason() != v1::FINISH_REASON_NONE) {
    scheduler_.Finish(result.sequence());
  }
  if (result.kv_bytes() > 0 && !result.has_failure()) {
    scheduler_.NoteExport(result.sequence());
  }
  if (result.has_failure()) {
    scheduler_.NoteFailure(result.sequence());
    sequence.failure_ = shm::FromFailure(result.failure());
  } else {
    sequence.is_unproven_suspect_ = false;
    sequence.unread_.add_tokens()->Swap(result.mutable_token());
    sequence.unread_.set_finish_reason(result.finish_reason());
    sequence.kv_bytes_ = result.kv_bytes();
  }
}

void ExecutionLoop::Deliver(const shm::PlainToken& token) {
  if (Sequence* const sequence = Recipient(token.sequence)) {
    sequence->is_unproven_suspect_ = false;
    v1::Token& unread = *sequence->unread_.add_tokens();
    unread.set_id(token.id);
    unread.mutable_text()->assign(token.text);
  }
}

ExecutionLoop::Sequence* ExecutionLoop::Recipient(SequenceId id) {
  const auto found = sequences_.find(id);
  if (found == sequences_.end() || found->second->failure_) {
    return nullptr;
  }
  Sequence* const sequence = found->second;
  // An owner that has tokens to read has been, or will be, woken for those.
  if (sequence->unread_.tokens().empty()) {
    to_wake_.push_back(sequence->changed_);
  }
  return sequence;
}

}  // namespace tandem::agent
