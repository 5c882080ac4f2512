#include "agent/worker/step_runner.h"

#include <fmt/core.h>

#include <array>

#include "agent/shm/endpoint.h"
#include "agent/shm/plain_tokens.h"
#include "common/log.h"

namespace tandem::worker {
namespace {

// What the root shares for each sequence that was due a token.
constexpr uint32_t kRowWidth = 2;
constexpr size_t kFateColumn = 0;
constexpr size_t kTokenColumn = 1;
// Up to here a float holds every integer.
constexpr int32_t kMaxTokenId = 1 << 24;

void SetFailure(const Error& error, v1::SequenceResult& result) {
  result.clear_token();
  *result.mutable_failure() = shm::ToFailure(error);
}

}  // namespace

StepRunner::StepRunner(const Parts& parts, const v1::LoadModel& settings)
    : backend_(parts.backend),
      vocabulary_(backend_.vocabulary()),
      exchange_(parts.exchange),
      buffers_(parts.buffers),
      shelf_(parts.adapters),
      recorder_(parts.recorder),
      max_seq_len_(settings.max_seq_len()),
      kv_capacity_(settings.kv_cache_tokens() > 0 ? settings.kv_cache_tokens()
                                                  : uint64_t{settings.slots()} * max_seq_len_),
      slots_(settings.slots()) {}

void StepRunner::Run(const v1::Step& step, v1::StepResult& result) {
  const TimePoint start = Now();
  result.Clear();
  exchange_.BeginStep(step.number());
  for (const v1::Release& release : step.releases()) {
    Release(release);
  }
  for (const uint32_t adapter : step.unloaded_adapters()) {
    Apply({});
    shelf_.Unload(adapter);
  }
  for (const uint64_t sequence : step.forgotten_kv()) {
    buffers_.Drop(sequence);
  }
  ResumeAll(step, result);
  ReuseAll(step, result);
  for (const v1::PromptChunk& chunk : step.chunks()) {
    const bool has_failed =
        chunk.has_reuses() && chunk.slot() < slots_.size() && !slots_[chunk.slot()];
    if (has_failed) {
      continue;
    }
    if (const Status status = AddChunk(chunk); !status.ok()) {
      Fail(chunk.slot(), chunk.sequence(), status.error(), result);
    }
  }

  FindDueSlots(step);
  last_batch_sequences_ = due_.size();
  size_t tokens = 0;
  while (!due_.empty()) {
    // A change is costly, so those that have the last step's adapters go first.
    const auto has_applied = [this](uint32_t slot) { return slots_[slot]->adapters == applied_; };
    if (std::ranges::none_of(due_, has_applied)) {
      Apply(slots_[due_.front()]->adapters);
    }
    BuildBatch(result);
    RunBatch(result);
    tokens += batch_.size();
  }
  recorder_.Note(v1::Span::KIND_STEP, start, step.number(), tokens);
  const Duration time = Now() - start;
  result.set_nanoseconds(std::chrono::nanoseconds(time).count());
  log::Debug("step {} computed {} tokens of {} sequences in {:.3f} ms", step.number(), tokens,
             last_batch_sequences_, 1000 * ToSeconds(time));
}

shm::Work StepRunner::LastWork() const {
  shm::Work work{.steps = 1, .batched_sequences = last_batch_sequences_};
  uint64_t kv_tokens = 0;
  for (const std::optional<Occupant>& occupant : slots_) {
    if (occupant) {
      ++work.sequences;
      kv_tokens += occupant->length;
    }
  }
  work.kv_usage = static_cast<float>(kv_tokens) / static_cast<float>(kv_capacity_);
  return work;
}

void StepRunner::Apply(const std::vector<ScaledAdapter>& adapters) {
  if (adapters != applied_) {
    backend_.ApplyAdapters(adapters);
    applied_ = adapters;
  }
}

void StepRunner::RunBatch(v1::StepResult& result) {
  if (const Status computed = Compute(); !computed.ok()) {
    for (const BatchToken& token : batch_) {
      if (slots_[token.slot]) {
        Fail(token.slot, slots_[token.slot]->sequence, computed.error(), result);
      }
    }
    return;
  }
  const bool is_root = exchange_.index() == 0;
  shm::PlainTokenWriter plain_tokens(*result.mutable_plain_tokens(), outputs_.size());
  auto details = details_.begin();
  bool has_failure = false;
  for (size_t output = 0; output < outputs_.size(); ++output) {
    const float* row = &shared_[output * kRowWidth];
    const auto fate = static_cast<Fate>(static_cast<int>(row[kFateColumn]));
    const auto token = static_cast<int32_t>(row[kTokenColumn]);
    const uint32_t slot = batch_[outputs_[output]].slot;
    if (fate == Fate::kGoesOnPlainly) {
      slots_[slot]->last_token = token;
      if (is_root) {
        plain_tokens.Add({slots_[slot]->sequence, token, vocabulary_.Text(token)});
      }
      continue;
    }
    has_failure = has_failure || fate == Fate::kFails;
    v1::SequenceResult sampled = is_root ? std::move(*details++) : v1::SequenceResult();
    Advance(slot, fate, token, sampled);
    if (sampled.has_token() || sampled.has_failure() || sampled.kv_bytes() > 0) {
      *result.add_sequences() = std::move(sampled);
    }
  }
  if (has_failure) {
    backend_.ScrubKv();
  }
}

void StepRunner::Release(const v1::Release& release) {
  if (!release.keeps_kv()) {
    buffers_.Drop(release.sequence());
  }
  Vacate(release.slot(), release.sequence());
}

template <typename Item>
void StepRunner::StartTogether(std::string_view name, const std::vector<const Item*>& items,
                               Status (StepRunner::*start)(const Item&), v1::StepResult& result) {
  if (items.empty()) {
    return;
  }
  // For each item, the ranks on which it failed.
  shared_.clear();
  for (const Item* item : items) {
    const Status status = (this->*start)(*item);
    if (!status.ok()) {
      Fail(item->slot(), item->sequence(), status.error(), result);
    }
    shared_.push_back(status.ok() ? 0 : 1);
  }
  const std::vector<float> failed_here = shared_;
  const Status agreed = exchange_.Sum({.name = name, .values = shared_});
  for (size_t index = 0; index < items.size(); ++index) {
    const Item& item = *items[index];
    if (!agreed.ok() && failed_here[index] == 0) {
      Fail(item.slot(), item.sequence(), agreed.error(), result);
    } else if (shared_[index] != 0) {
      Vacate(item.slot(), item.sequence());
    }
  }
}

void StepRunner::ResumeAll(const v1::Step& step, v1::StepResult& result) {
  const std::vector<const v1::Resume*> resumes(step.resumes().pointer_begin(),
                                               step.resumes().pointer_end());
  StartTogether("failed resumes", resumes, &StepRunner::Resume, result);
}

void StepRunner::ReuseAll(const v1::Step& step, v1::StepResult& result) {
  std::vector<const v1::PromptChunk*> reusers;
  for (const v1::PromptChunk& chunk : step.chunks()) {
    if (chunk.has_reuses()) {
      reusers.push_back(&chunk);
    }
  }
  StartTogether("failed reuses", reusers, &StepRunner::Reuse, result);
}

Status StepRunner::Reuse(const v1::PromptChunk& chunk) {
  TANDEM_RETURN_IF_ERROR(CheckInput(chunk.slot(), chunk.reuses().length(), {}));
  if (slots_[chunk.slot()] || chunk.position() > chunk.reuses().length()) {
    return Error{Code::kInternal, fmt::format("slot {} cannot start from that KV", chunk.slot())};
  }
  TANDEM_ASSIGN_OR_RETURN(const std::string_view kv, buffers_.Kept(chunk.reuses().sequence()));
  TANDEM_ASSIGN_OR_RETURN(std::vector<ScaledAdapter> adapters, shelf_.Find(chunk.adapters()));
  slots_[chunk.slot()] = {
      .sequence = chunk.sequence(), .length = chunk.position(), .adapters = std::move(adapters)};
  const TimePoint start = Now();
  TANDEM_RETURN_IF_ERROR(backend_.ImportKv(chunk.slot(), kv, chunk.reuses().length()));
  recorder_.Note(v1::Span::KIND_KV_IMPORT, start, chunk.sequence(), kv.size());
  return backend_.CutKv(chunk.slot(), chunk.position());
}

Status StepRunner::Resume(const v1::Resume& resume) {
  TANDEM_ASSIGN_OR_RETURN(std::string kv, buffers_.TakeComplete(resume.sequence()));
  const std::array input = {resume.token()};
  TANDEM_RETURN_IF_ERROR(CheckInput(resume.slot(), uint64_t{resume.position()} + 1, input));
  if (slots_[resume.slot()]) {
    return Error{Code::kInternal, fmt::format("slot {} is in use", resume.slot())};
  }
  TANDEM_ASSIGN_OR_RETURN(std::vector<ScaledAdapter> adapters, shelf_.Find(resume.adapters()));
  slots_[resume.slot()] = {.sequence = resume.sequence(),
                           .length = resume.position(),
                           .last_token = resume.token(),
                           .adapters = std::move(adapters),
                           .sampling = resume.sampling(),
                           .max_length = resume.max_length()};
  const TimePoint start = Now();
  Status imported = backend_.ImportKv(resume.slot(), kv, resume.position());
  recorder_.Note(v1::Span::KIND_KV_IMPORT, start, resume.sequence(), kv.size());
  buffers_.Recycle(std::move(kv));
  return imported;
}

Status StepRunner::AddChunk(const v1::PromptChunk& chunk) {
  const uint64_t end = uint64_t{chunk.position()} + chunk.tokens_size();
  const std::span<const int32_t> tokens(chunk.tokens().data(), chunk.tokens_size());
  TANDEM_RETURN_IF_ERROR(CheckInput(chunk.slot(), end, tokens));
  std::optional<Occupant>& occupant = slots_[chunk.slot()];
  if (!occupant && chunk.position() == 0) {
    TANDEM_ASSIGN_OR_RETURN(std::vector<ScaledAdapter> adapters, shelf_.Find(chunk.adapters()));
    occupant = {.sequence = chunk.sequence(), .adapters = std::move(adapters)};
  }
  if (!occupant || occupant->sequence != chunk.sequence() || occupant->length != chunk.position()) {
    return Error{Code::kInternal, fmt::format("a prompt chunk at {} does not continue slot {}",
                                              chunk.position(), chunk.slot())};
  }
  occupant->prompt_part.assign(tokens.begin(), tokens.end());
  if (chunk.has_sampling()) {
    occupant->sampling = chunk.sampling();
    occupant->max_length = chunk.max_length();
    occupant->decodes_after_prompt = chunk.decodes();
  }
  return {};
}

Status StepRunner::CheckInput(uint32_t slot, uint64_t end, std::span<const int32_t> tokens) const {
  if (slot >= slots_.size() || end >= max_seq_len_) {
    return Error{Code::kInternal,
                 fmt::format("{} tokens in slot {} do not fit {} slots of {} with an answer", end,
                             slot, slots_.size(), max_seq_len_)};
  }
  return CheckTokenIds(vocabulary_, tokens);
}

void StepRunner::FindDueSlots(const v1::Step& step) {
  due_.clear();
  for (uint32_t slot = 0; slot < slots_.size(); ++slot) {
    const bool sits_out =
        step.only_resumes() && std::ranges::count(step.resumes(), slot, &v1::Resume::slot) == 0;
    const std::optional<Occupant>& occupant = slots_[slot];
    if (occupant && (occupant->last_token || !occupant->prompt_part.empty()) && !sits_out) {
      due_.push_back(slot);
    }
  }
}

void StepRunner::BuildBatch(v1::StepResult& result) {
  batch_.clear();
  outputs_.clear();
  size_t still_due = 0;
  for (const uint32_t slot : due_) {
    Occupant& occupant = *slots_[slot];
    if (occupant.adapters != applied_) {
      due_[still_due++] = slot;
      continue;
    }
    if (occupant.last_token) {
      batch_.push_back(
          {.slot = slot, .position = occupant.length++, .token = *occupant.last_token});
    } else {
      for (const int32_t token : occupant.prompt_part) {
        batch_.push_back({.slot = slot, .position = occupant.length++, .token = token});
      }
      result.set_prompt_tokens(result.prompt_tokens() + occupant.prompt_part.size());
      occupant.prompt_part.clear();
    }
    if (occupant.sampling) {
      batch_.back().wants_logits = true;
      outputs_.push_back(batch_.size() - 1);
    }
  }
  due_.resize(still_due);
}

Status StepRunner::Compute() {
  if (Status status = backend_.Forward(batch_); !status.ok()) {
    exchange_.FailStep(status.error());
    return status;
  }
  details_.clear();
  shared_.assign(outputs_.size() * kRowWidth, 0);
  if (exchange_.index() == 0) {
    SampleAll();
  }
  // Members add zeros. Even with no rows, this is where a rank learns that another's Forward failed
  // after its last sum.
  return exchange_.Sum({.name = "tokens", .width = kRowWidth, .values = shared_});
}

void StepRunner::SampleAll() {
  for (size_t output = 0; output < outputs_.size(); ++output) {
    const size_t index = outputs_[output];
    const Occupant& occupant = *slots_[batch_[index].slot];
    const std::span<const float> logits = backend_.Logits(index);
    Result<int32_t> token = sampler_.Pick(logits, *occupant.sampling, occupant.length);
    if (token.ok() && *token > kMaxTokenId) {
      token = Error{Code::kOutOfRange,
                    fmt::format("token id {} is over the limit of {}", *token, kMaxTokenId)};
    }
    const bool is_plain = token.ok() && occupant.last_token &&
                          !occupant.sampling->has_top_logprobs() &&
                          FinishAfter(occupant, *token) == v1::FINISH_REASON_NONE;
    const Fate fate = is_plain ? Fate::kGoesOnPlainly : Describe(occupant, token, logits);
    shared_[output * kRowWidth + kFateColumn] = static_cast<int>(fate);
    shared_[output * kRowWidth + kTokenColumn] = token.ok() ? *token : 0;
  }
}

StepRunner::Fate StepRunner::Describe(const Occupant& occupant, const Result<int32_t>& picked,
                                      std::span<const float> logits) {
  v1::SequenceResult& result = details_.emplace_back();
  if (!picked.ok()) {
    SetFailure(picked.error(), result);
    return Fate::kFails;
  }
  v1::Token& token = *result.mutable_token();
  token = sampler_.Describe(*picked, logits, *occupant.sampling);
  token.set_text(std::string(vocabulary_.Text(token.id())));
  for (v1::Token& candidate : *token.mutable_candidates()) {
    candidate.set_text(std::string(vocabulary_.Text(candidate.id())));
  }
  result.set_finish_reason(FinishAfter(occupant, token.id()));
  return result.finish_reason() == v1::FINISH_REASON_NONE ? Fate::kGoesOn : Fate::kFinishes;
}

v1::FinishReason StepRunner::FinishAfter(const Occupant& occupant, int32_t token) const {
  if (vocabulary_.EndsGeneration(token)) {
    return v1::FINISH_REASON_STOP;
  }
  return occupant.length + 1 >= std::min(occupant.max_length, max_seq_len_)
             ? v1::FINISH_REASON_LENGTH
             : v1::FINISH_REASON_NONE;
}

void StepRunner::Advance(uint32_t slot, Fate fate, int32_t token, v1::SequenceResult& result) {
  Occupant& occupant = *slots_[slot];
  result.set_sequence(occupant.sequence);
  if (fate == Fate::kGoesOn && (occupant.last_token || occupant.decodes_after_prompt)) {
    occupant.last_token = token;
    return;
  }
  if (fate == Fate::kGoesOn) {
    // The others need not hear of a failure here: a finished prompt leaves its slot either way.
    const TimePoint start = Now();
    if (Result<std::string> kv = backend_.ExportKv(slot); kv.ok()) {
      recorder_.Note(v1::Span::KIND_KV_EXPORT, start, occupant.sequence, kv->size());
      result.set_kv_bytes(kv->size());
      buffers_.Put(occupant.sequence, std::move(*kv));
    } else {
      SetFailure(kv.error(), result);
    }
  }
  Vacate(slot, occupant.sequence);
}

void StepRunner::Vacate(uint32_t slot, uint64_t sequence) {
  if (slot < slots_.size() && slots_[slot] && slots_[slot]->sequence == sequence) {
    backend_.ClearKv(slot);
    slots_[slot].reset();
  }
}

void StepRunner::Fail(uint32_t slot, uint64_t sequence, const Error& error,
                      v1::StepResult& result) {
  Vacate(slot, sequence);
  v1::SequenceResult& failed = *result.add_sequences();
  failed.set_sequence(sequence);
  SetFailure(error, failed);
}

}  // namespace tandem::worker
