#include "agent/engine/native/scheduler.h"

#include <algorithm>
#include <utility>

namespace tandem::agent {

void Scheduler::StartPrompt(SequenceId id, uint32_t slot, PromptWork work) {
  prompts_.push_back({id, slot, std::move(work)});
}

void Scheduler::StartDecode(SequenceId id, uint32_t slot, DecodeWork work) {
  work.resume.set_sequence(id);
  work.resume.set_slot(slot);
  resumes_.push_back(std::move(work));
  decoding_.insert(id);
}

void Scheduler::Finish(SequenceId id) {
  decoding_.erase(id);
  std::erase_if(prompts_, [id](const PendingPrompt& prompt) { return prompt.id == id; });
  std::erase_if(resumes_, [id](const DecodeWork& work) { return work.resume.sequence() == id; });
}

void Scheduler::NoteExport(SequenceId id) {
  if (const auto prompt = begun_.find(id); prompt != begun_.end()) {
    prompt->second.is_exported = true;
  }
}

void Scheduler::NoteFailure(SequenceId id) {
  if (const auto prompt = begun_.find(id); prompt != begun_.end()) {
    prefixes_.Forget(prompt->second.reused);
  }
}

void Scheduler::Release(SequenceId id, uint32_t slot) {
  Finish(id);
  v1::Release& release = releases_.emplace_back();
  release.set_sequence(id);
  release.set_slot(slot);
  if (auto prompt = begun_.extract(id); prompt && prompt.mapped().is_exported) {
    BegunPrompt& whole = prompt.mapped();
    release.set_keeps_kv(prefixes_.Offer(id, std::move(whole.weights), std::move(whole.tokens)));
  }
}

bool Scheduler::NextStep(v1::Step& step) {
  if (decoding_.empty() && prompts_.empty() && releases_.empty() && unloaded_adapters_.empty() &&
      !prefixes_.has_forgotten()) {
    return false;
  }
  step.Clear();
  step.set_number(++last_step_);
  step.mutable_releases()->Add(releases_.begin(), releases_.end());
  releases_.clear();
  step.mutable_unloaded_adapters()->Add(unloaded_adapters_.begin(), unloaded_adapters_.end());
  unloaded_adapters_.clear();
  for (const SequenceId id : prefixes_.TakeForgotten()) {
    step.add_forgotten_kv(id);
  }
  AddResumes(step);
  AddPromptChunks(step, max_batch_tokens_ - decoding_.size());
  return true;
}

void Scheduler::AddResumes(v1::Step& step) {
  // The others get every second step, however many suspects there are.
  const bool others_are_due =
      std::exchange(last_was_a_suspects_, false) && decoding_.size() > resumes_.size();
  while (!resumes_.empty() && !last_was_a_suspects_) {
    DecodeWork& work = resumes_.front();
    if (work.suspect && (others_are_due || !step.resumes().empty())) {
      return;
    }
    last_was_a_suspects_ = work.suspect;
    step.set_only_resumes(work.suspect);
    *step.add_resumes() = std::move(work.resume);
    resumes_.pop_front();
  }
}

void Scheduler::AddPromptChunks(v1::Step& step, size_t budget) {
  for (bool has_suspect = false; budget > 0 && !prompts_.empty() && !has_suspect;) {
    PendingPrompt& prompt = prompts_.front();
    has_suspect = prompt.work.suspect;
    if (has_suspect && !step.chunks().empty()) {
      return;
    }
    const std::vector<int32_t>& tokens = prompt.work.tokens;
    v1::PromptChunk& chunk = *step.add_chunks();
    chunk.set_sequence(prompt.id);
    chunk.set_slot(prompt.slot);
    if (prompt.tokens_sent == 0) {
      Begin(prompt, chunk);
    }
    chunk.set_position(prompt.tokens_sent);
    const size_t count = std::min(budget, tokens.size() - prompt.tokens_sent);
    const auto first = tokens.begin() + prompt.tokens_sent;
    chunk.mutable_tokens()->Add(first, first + count);
    prompt.tokens_sent += count;
    budget -= count;
    if (prompt.tokens_sent == tokens.size()) {
      *chunk.mutable_sampling() = prompt.work.sampling;
      chunk.set_max_length(prompt.work.max_length);
      chunk.set_decodes(prompt.work.decodes);
      if (prompt.work.decodes) {
        decoding_.insert(prompt.id);
      }
      BegunPrompt& begun = begun_.at(prompt.id);
      begun.weights = std::move(prompt.work.weights);
      begun.tokens = std::move(prompt.work.tokens);
      prompts_.pop_front();
    }
  }
}

// The match is made only now, so that it cannot be forgotten before the ranks have used it.
void Scheduler::Begin(PendingPrompt& prompt, v1::PromptChunk& chunk) {
  const PromptWork& work = prompt.work;
  chunk.mutable_adapters()->Add(work.adapters.begin(), work.adapters.end());
  BegunPrompt& begun = begun_[prompt.id];
  // A suspect is computed whole, so that a failure can only be its own.
  const auto match = work.suspect ? std::nullopt : prefixes_.Find(work.weights, work.tokens);
  if (match) {
    prefixes_.Touch(match->sequence);
    begun.reused = match->sequence;
    prompt.tokens_sent = match->common;
    chunk.mutable_reuses()->set_sequence(match->sequence);
    chunk.mutable_reuses()->set_length(match->length);
  }
}

}  // namespace tandem::agent
