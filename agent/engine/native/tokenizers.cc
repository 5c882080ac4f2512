#include "agent/engine/native/tokenizers.h"

#include "agent/engine/native/call_wait.h"

namespace tandem::agent {

Tokenizers::Tokenizers(const RankGroups& groups) {
  for (const auto& group : groups) {
    free_.push_back(group.get());
  }
}

Result<std::vector<int32_t>> Tokenizers::Tokenize(const v1::Prompt& prompt, const Call& call) {
  std::unique_lock lock(mutex_);
  TANDEM_RETURN_IF_ERROR(WaitOnBehalfOf(call, "a tokenizer", kQueueTimeout, freed_, lock,
                                        [this] { return !free_.empty(); }));
  RankGroup* group = free_.front();
  free_.pop_front();
  lock.unlock();
  Result<std::vector<int32_t>> tokens = group->Tokenize(prompt);
  lock.lock();
  free_.push_back(group);
  freed_.notify_one();
  return tokens;
}

}  // namespace tandem::agent
