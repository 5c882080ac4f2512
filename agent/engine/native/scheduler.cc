#include "agent/engine/native/scheduler.h"

#include <fmt/core.h>

#include <algorithm>

namespace tandem::agent {

Scheduler::Scheduler(const SchedulerLimits& limits) : limits_(limits) {
  for (uint32_t slot = 0; slot < limits.slots; ++slot) {
    free_slots_.insert(slot);
  }
}

Status Scheduler::Add(SequenceId id) {
  if (!free_slots_.empty()) {
    Admit(id);
  } else if (queue_.size() < limits_.max_queue_size) {
    queue_.push_back(id);
  } else {
    return Error{Code::kResourceExhausted,
                 fmt::format("the instance is full, with {} requests running and {} waiting",
                             slot_of_.size(), queue_.size())};
  }
  return {};
}

std::optional<SequenceId> Scheduler::Remove(SequenceId id) {
  const auto held = slot_of_.extract(id);
  if (held.empty()) {
    std::erase(queue_, id);
    return std::nullopt;
  }
  Finish(id);
  v1::Release& release = releases_.emplace_back();
  release.set_sequence(id);
  release.set_slot(held.mapped());
  free_slots_.insert(held.mapped());
  if (queue_.empty()) {
    return std::nullopt;
  }
  const SequenceId next = queue_.front();
  queue_.pop_front();
  Admit(next);
  return next;
}

void Scheduler::StartPrompt(SequenceId id, PromptWork work) {
  prompts_.push_back({id, std::move(work)});
}

void Scheduler::StartDecode(SequenceId id, v1::Resume resume) {
  resume.set_sequence(id);
  resume.set_slot(slot_of_.at(id));
  resumes_.push_back(std::move(resume));
  decoding_.insert(id);
}

void Scheduler::Finish(SequenceId id) {
  decoding_.erase(id);
  std::erase_if(prompts_, [id](const PendingPrompt& prompt) { return prompt.id == id; });
  std::erase_if(resumes_, [id](const v1::Resume& resume) { return resume.sequence() == id; });
}

bool Scheduler::NextStep(v1::Step& step) {
  if (decoding_.empty() && prompts_.empty() && releases_.empty()) {
    return false;
  }
  step.Clear();
  step.set_number(++last_step_);
  step.mutable_releases()->Add(releases_.begin(), releases_.end());
  step.mutable_resumes()->Add(resumes_.begin(), resumes_.end());
  releases_.clear();
  resumes_.clear();
  AddPromptChunks(step, limits_.max_batch_tokens - decoding_.size());
  return true;
}

void Scheduler::Admit(SequenceId id) {
  slot_of_[id] = free_slots_.extract(free_slots_.begin()).value();
}

void Scheduler::AddPromptChunks(v1::Step& step, size_t budget) {
  while (budget > 0 && !prompts_.empty()) {
    PendingPrompt& prompt = prompts_.front();
    const std::vector<int32_t>& tokens = prompt.work.tokens;
    const size_t count = std::min(budget, tokens.size() - prompt.tokens_sent);
    v1::PromptChunk& chunk = *step.add_chunks();
    chunk.set_sequence(prompt.id);
    chunk.set_slot(slot_of_.at(prompt.id));
    chunk.set_position(prompt.tokens_sent);
    const auto first = tokens.begin() + prompt.tokens_sent;
    chunk.mutable_tokens()->Add(first, first + count);
    prompt.tokens_sent += count;
    budget -= count;
    if (prompt.tokens_sent == tokens.size()) {
      *chunk.mutable_sampling() = prompt.work.sampling;
      chunk.set_max_length(prompt.work.max_length);
      prompts_.pop_front();
    }
  }
}

}  // namespace tandem::agent
