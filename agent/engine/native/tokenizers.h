#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <vector>

#include "agent/engine/engine.h"
#include "agent/engine/native/rank_group.h"

namespace tandem::agent {

// A prompt's length decides which group computes it, so first any group that is free tokenizes it.
// A slow prompt or a stuck rank then holds up no other prompt. Any thread may use it.
class Tokenizers {
 public:
  // The groups must outlive this.
  explicit Tokenizers(const RankGroups& groups);

  Result<std::vector<int32_t>> Tokenize(const v1::Prompt& prompt, const Call& call);

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  std::deque<RankGroup*> free_;
};

}  // namespace tandem::agent
