#pragma once

#include <functional>
#include <mutex>
#include <vector>

#include "agent/executor/executor.h"

namespace tandem::agent {

// Ranks that answer at once, on the caller's thread. One whose answer has no result stays silent.
class ScriptedRanks final : public RankHost {
 public:
  using Answer = std::function<void(uint32_t rank, const v1::RankRequest&, v1::RankReply&)>;

  ScriptedRanks(Executor& executor, Answer answer)
      : executor_(executor), answer_(std::move(answer)) {
    executor.Attach(*this);
  }

  Status Send(RankRange ranks, v1::RankRequest& request, TimePoint /*deadline*/) override {
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
    for (const uint32_t rank : ranks.List()) {
      v1::RankReply reply;
      reply.set_id(request.id());
      answer_(rank, request, reply);
      if (reply.result_case() != v1::RankReply::RESULT_NOT_SET) {
        executor_.OnReply(rank, reply);
      }
    }
    return {};
  }

  std::vector<v1::RankRequest> requests() {
    const std::lock_guard lock(mutex_);
    return requests_;
  }

 private:
  Executor& executor_;
  Answer answer_;
  std::mutex mutex_;
  std::vector<v1::RankRequest> requests_;
};

}  // namespace tandem::agent
