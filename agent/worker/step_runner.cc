#include "agent/worker/step_runner.h"

#include <fmt/core.h>

#include "agent/shm/endpoint.h"

namespace tandem::worker {

StepRunner::StepRunner(Backend& backend, KvBuffers& buffers, const v1::LoadModel& settings)
    : backend_(backend),
      buffers_(buffers),
      max_seq_len_(settings.max_seq_len()),
      slots_(settings.slots()) {}

void StepRunner::Run(const v1::Step& step, v1::StepResult& result) {
  result.Clear();
  result.set_number(step.number());
  for (const v1::Release& release : step.releases()) {
    Release(release);
  }
  for (const v1::Resume& resume : step.resumes()) {
    if (const Status status = Resume(resume); !status.ok()) {
      Fail(resume.slot(), resume.sequence(), status.error(), result);
    }
  }
  for (const v1::PromptChunk& chunk : step.chunks()) {
    if (const Status status = AddChunk(chunk); !status.ok()) {
      Fail(chunk.slot(), chunk.sequence(), status.error(), result);
    }
  }

  BuildBatch(result);
  const Status computed = batch_.empty() ? Status() : backend_.Forward(batch_);
  for (size_t index = 0; index < batch_.size(); ++index) {
    const uint32_t slot = batch_[index].slot;
    if (!computed.ok() && slots_[slot]) {
      Fail(slot, slots_[slot]->sequence, computed.error(), result);
    } else if (computed.ok() && batch_[index].wants_logits) {
      v1::SequenceResult sampled;
      if (const Status status = Advance(slot, backend_.Logits(index), sampled); status.ok()) {
        *result.add_sequences() = std::move(sampled);
      } else {
        Fail(slot, sampled.sequence(), status.error(), result);
      }
    }
  }
}

void StepRunner::Release(const v1::Release& release) {
  buffers_.Drop(release.sequence());
  Vacate(release.slot(), release.sequence());
}

Status StepRunner::Resume(const v1::Resume& resume) {
  TANDEM_ASSIGN_OR_RETURN(const std::string kv, buffers_.TakeComplete(resume.sequence()));
  const std::vector<int32_t> input = {resume.token()};
  TANDEM_RETURN_IF_ERROR(CheckInput(resume.slot(), uint64_t{resume.position()} + 1, input));
  if (slots_[resume.slot()]) {
    return Error{Code::kInternal, fmt::format("slot {} is in use", resume.slot())};
  }
  slots_[resume.slot()] = {.sequence = resume.sequence(),
                           .length = resume.position(),
                           .input = input,
                           .decoding = true,
                           .sampling = resume.sampling(),
                           .max_length = resume.max_length()};
  return backend_.ImportKv(resume.slot(), kv, resume.position());
}

Status StepRunner::AddChunk(const v1::PromptChunk& chunk) {
  const uint64_t end = uint64_t{chunk.position()} + chunk.tokens_size();
  const std::span<const int32_t> tokens(chunk.tokens().data(), chunk.tokens_size());
  TANDEM_RETURN_IF_ERROR(CheckInput(chunk.slot(), end, tokens));
  std::optional<Occupant>& occupant = slots_[chunk.slot()];
  if (!occupant && chunk.position() == 0) {
    occupant = {.sequence = chunk.sequence()};
  }
  if (!occupant || occupant->sequence != chunk.sequence() || occupant->length != chunk.position()) {
    return Error{Code::kInternal, fmt::format("a prompt chunk at {} does not continue slot {}",
                                              chunk.position(), chunk.slot())};
  }
  occupant->input.assign(tokens.begin(), tokens.end());
  if (chunk.has_sampling()) {
    occupant->sampling = chunk.sampling();
    occupant->max_length = chunk.max_length();
  }
  return {};
}

Status StepRunner::CheckInput(uint32_t slot, uint64_t end, std::span<const int32_t> tokens) const {
  if (slot >= slots_.size() || end >= max_seq_len_) {
    return Error{Code::kInternal,
                 fmt::format("{} tokens in slot {} do not fit {} slots of {} with an answer", end,
                             slot, slots_.size(), max_seq_len_)};
  }
  return CheckTokenIds(backend_.vocabulary(), tokens);
}

void StepRunner::BuildBatch(v1::StepResult& result) {
  batch_.clear();
  for (uint32_t slot = 0; slot < slots_.size(); ++slot) {
    std::optional<Occupant>& occupant = slots_[slot];
    if (!occupant || occupant->input.empty()) {
      continue;
    }
    for (const int32_t token : occupant->input) {
      batch_.push_back({.slot = slot, .position = occupant->length++, .token = token});
    }
    batch_.back().wants_logits = occupant->sampling.has_value();
    if (!occupant->decoding) {
      result.set_prompt_tokens(result.prompt_tokens() + occupant->input.size());
    }
    occupant->input.clear();
  }
}

Status StepRunner::Advance(uint32_t slot, std::span<const float> logits,
                           v1::SequenceResult& result) {
  Occupant& occupant = *slots_[slot];
  const Vocabulary& vocabulary = backend_.vocabulary();
  result.set_sequence(occupant.sequence);
  v1::Token& token = *result.mutable_token();
  TANDEM_ASSIGN_OR_RETURN(token, sampler_.Sample(logits, *occupant.sampling, occupant.length));
  token.set_text(std::string(vocabulary.Text(token.id())));
  for (v1::Token& candidate : *token.mutable_candidates()) {
    candidate.set_text(std::string(vocabulary.Text(candidate.id())));
  }

  if (vocabulary.EndsGeneration(token.id())) {
    result.set_finish_reason(v1::FINISH_REASON_STOP);
  } else if (occupant.length + 1 >= std::min(occupant.max_length, max_seq_len_)) {
    result.set_finish_reason(v1::FINISH_REASON_LENGTH);
  } else if (occupant.decoding) {
    occupant.input.push_back(token.id());
    return {};
  } else {
    TANDEM_ASSIGN_OR_RETURN(std::string kv, backend_.ExportKv(slot));
    result.set_kv_bytes(kv.size());
    buffers_.Put(occupant.sequence, std::move(kv));
  }
  Vacate(slot, occupant.sequence);
  return {};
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
  *failed.mutable_failure() = shm::ToFailure(error);
}

}  // namespace tandem::worker
