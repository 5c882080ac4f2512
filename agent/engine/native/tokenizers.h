#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "agent/engine/engine.h"
#include "agent/engine/native/rank_group.h"

namespace tandem::agent {

// A prompt's length decides which group computes it, so first any group that is free tokenizes it.
// A slow prompt or a stuck rank then holds up no other prompt. Any thread may use it.
class Tokenizers {
 public:
  // As Lobby's.
  explicit Tokenizers(Error closed) : closed_(std::move(closed)) {}
  void Open(uint32_t number, const std::shared_ptr<RankGroup>& group);
  void Close(uint32_t number, const Error& reason);

  Result<std::vector<int32_t>> Tokenize(const v1::Prompt& prompt, const Call& call);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<uint32_t, std::shared_ptr<RankGroup>> open_;
  // Those of `open_` that have no prompt, longest idle first.
  std::deque<uint32_t> free_;
  Error closed_;
};

}  // namespace tandem::agent
