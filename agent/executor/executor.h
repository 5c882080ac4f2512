#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "agent/executor/fold.h"
#include "agent/executor/rank_host.h"

namespace tandem::agent {

// One for each rank that was asked, in order. Each has the result of the request's method.
using Replies = std::vector<v1::RankReply>;
// The same, with the failures in their places. Their messages do not name the rank.
using EachReply = std::vector<Result<v1::RankReply>>;

// Runs a method on many ranks at once, wherever they are. Any thread may use it.
//
// A rank that fails a request stays in use. One that misses a deadline, breaks the protocol or is
// named in a fault is lost: every call to it fails at once, with that first reason.
class Executor final : public RankListener {
 public:
  // A call whose requests have been sent. Destroying it abandons the replies.
  class Pending {
   public:
    Pending(const Pending&) = delete;
    Pending& operator=(const Pending&) = delete;
    ~Pending();

    // Once for each start. The error names the ranks that failed, were lost or did not answer.
    Result<Replies> Wait();
    // The same, but the replies stay here, where their memory can serve again.
    Result<std::span<v1::RankReply>> WaitInPlace();

    // Whether a wait would return at once.
    [[nodiscard]] bool settled() const;

    // After a wait: the ranks that answered with a failure of their own.
    [[nodiscard]] std::vector<uint32_t> failed_ranks() const;

   private:
    friend class Executor;

    Pending(Executor& executor, RankRange ranks, const v1::RankRequest& request, Duration timeout);

    // These need the executor's mutex held.
    [[nodiscard]] bool IsSettled() const { return answered_ == ranks_.count || error_; }
    void Fail(const Error& error);
    void BlameSilentRanks();
    [[nodiscard]] Status Outcome() const;
    [[nodiscard]] std::vector<RankFailure> Failures() const;

    Executor& executor_;
    const RankRange ranks_;
    const int method_;
    const bool is_recovery_;
    const Duration timeout_;
    TimePoint deadline_;
    // Guarded by the executor's mutex. A reply that has not come has the id zero.
    uint64_t id_ = 0;
    Replies replies_;
    uint32_t answered_ = 0;
    std::optional<Error> error_;
    std::condition_variable settled_;
  };

  // Before the first call. The host must outlive every call.
  void Attach(RankHost& host) { host_ = &host; }

  // Does not block, so a caller can have several calls in flight. It sets the request's id.
  std::unique_ptr<Pending> Start(RankRange ranks, v1::RankRequest& request, Duration timeout);

  // Starts a call that has succeeded again, with a request of the same method. It allocates
  // nothing.
  void Restart(Pending& call, v1::RankRequest& request);

  Result<Replies> Call(RankRange ranks, v1::RankRequest& request, Duration timeout) {
    return Start(ranks, request, timeout)->Wait();
  }

  // As Call, for a method whose outcome matters rank by rank. One that is lost spoils no other's.
  EachReply CallEach(RankRange ranks, v1::RankRequest& request, Duration timeout);

  // Fails every call, waiting or yet to come, but for those on the recovery channel.
  void Close(const Error& reason);

  // Whether a rank has been lost or this has been closed. They wait for that, until `stop` or for
  // so long.
  bool AwaitEnd(const std::stop_token& stop);
  bool AwaitEnd(Duration patience);

  // The first fault. While there is none, or one that only says that a rank cannot be reached, this
  // waits up to `patience` for the word of that rank's own agent.
  std::optional<v1::Fault> Verdict(Duration patience);

  void OnReply(uint32_t rank, v1::RankReply& reply) override;
  void OnFault(const v1::Fault& fault) override;

 private:
  // These need `mutex_` held.
  void Lose(const v1::Fault& fault);
  void FailObstructedCalls();
  [[nodiscard]] std::optional<Error> Obstacle(const Pending& call) const;

  RankHost* host_ = nullptr;

  std::mutex mutex_;
  std::condition_variable_any ended_;
  uint64_t last_id_ = 0;
  // Bounded by the callers, each of which has a few calls at most.
  std::vector<Pending*> pending_;
  std::map<uint32_t, Error> lost_;
  std::optional<v1::Fault> first_fault_;
  std::optional<Error> closed_;
};

}  // namespace tandem::agent
