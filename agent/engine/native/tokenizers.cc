#include "agent/engine/native/tokenizers.h"

#include "agent/engine/call_wait.h"

namespace tandem::agent {

void Tokenizers::Open(uint32_t number, const std::shared_ptr<RankGroup>& group) {
  const std::lock_guard lock(mutex_);
  open_[number] = group;
  free_.push_back(number);
  changed_.notify_one();
}

void Tokenizers::Close(uint32_t number, const Error& reason) {
  const std::lock_guard lock(mutex_);
  open_.erase(number);
  std::erase(free_, number);
  closed_ = reason;
  changed_.notify_all();
}

Result<std::vector<int32_t>> Tokenizers::Tokenize(const v1::Prompt& prompt, const Call& call) {
  std::unique_lock lock(mutex_);
  TANDEM_RETURN_IF_ERROR(WaitOnBehalfOf(call, "a tokenizer", kQueueTimeout, changed_, lock,
                                        [this] { return !free_.empty() || open_.empty(); }));
  if (open_.empty()) {
    return closed_;
  }
  const uint32_t number = free_.front();
  free_.pop_front();
  const std::shared_ptr<RankGroup> group = open_.at(number);
  lock.unlock();
  Result<std::vector<int32_t>> tokens = group->Tokenize(prompt);
  lock.lock();
  if (const auto now = open_.find(number); now != open_.end() && now->second == group) {
    free_.push_back(number);
    changed_.notify_one();
  }
  return tokens;
}

}  // namespace tandem::agent
