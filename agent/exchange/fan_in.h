#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "agent/exchange/exchange.h"
#include "agent/exchange/peer.h"
#include "agent/shm/link.h"
#include "common/clock.h"

namespace tandem::exchange {

// Members send their terms to the root. When all have arrived, it adds them in the order of the
// places and sends everyone the sum. The root alone decides how a sum ends, so all ranks agree.
//
// A failed step is over at the next BeginStep. A lost peer is permanent: from then on every Sum
// fails with kUnavailable. A Sum that fails leaves no partial result in the values.
//
// No failure can leave a writer stuck: a message that is large for the ring is sent only to a peer
// that waits for it.
class FanIn final : public Exchange {
 public:
  struct Options {
    // The root's number in the instance. Errors name ranks by such numbers.
    uint32_t first_rank = 0;
    uint32_t index = 0;
    uint32_t size = 1;
    // How long the root waits for the terms of one sum. Members wait twice as long for the root,
    // so that they hear whom it waited for.
    Duration timeout = std::chrono::minutes(1);
    // Called after each sum that succeeds.
    std::function<void()> note_progress = [] {};
    // Called when a wait for that rank, which began at `start`, has ended.
    std::function<void(uint32_t rank, TimePoint start)> note_wait = [](uint32_t, TimePoint) {};
  };

  struct Loss {
    std::vector<uint32_t> ranks;
    std::string message;
  };

  struct Position {
    uint64_t step = 0;
    std::optional<uint32_t> awaited_rank;
  };

  // A member has one link. The root has one to each member, in the order of the places. It starts
  // in step 0.
  FanIn(const Options& options, std::vector<shm::Link> links);

  [[nodiscard]] uint32_t index() const override { return options_.index; }
  [[nodiscard]] uint32_t size() const override { return options_.size; }
  void BeginStep(uint64_t step) override;
  Status Sum(const Tensor& tensor) override;
  void FailStep(const Error& reason) override;

  // Any thread may call the rest.

  // Releases this rank's waiter and its peers'. To them it is a loss.
  void Shutdown();
  // Whether it has been shut down or has lost a peer.
  [[nodiscard]] bool ended() const { return ended_; }
  // The ranks to blame. Empty on a rank that was shut down first.
  [[nodiscard]] std::optional<Loss> loss() const;
  [[nodiscard]] Position position() const;

 private:
  static constexpr int64_t kNobody = -1;

  // In fan_in_root.cc.
  Status SumAsRoot(const Tensor& tensor);
  Status AwaitMembers(const Tensor& tensor, TimePoint deadline);
  // Null once the member's message is there; otherwise the member to blame, which may be another.
  const Peer* AwaitMember(Peer& member, TimePoint deadline);
  Status FetchOfferedTerms(const Tensor& tensor, TimePoint deadline);
  [[nodiscard]] Status CheckArrival(const Peer& member, const Tensor& tensor) const;
  Status CheckArrivals(const Tensor& tensor);
  Status SendToMember(Peer& member, const Message& message, const Tensor& tensor,
                      TimePoint deadline);

  // In fan_in_member.cc.
  Status SumAsMember(const Tensor& tensor);
  // Sends the message, unless the root has ended the step already, and waits for the answer.
  Status AskRoot(const Message& message, const Tensor& tensor);
  Error LoseRoot(std::string_view what_it_did, const Tensor& tensor);

  // Fails the step here, and tells the peers that do not know.
  void Fail(const Error& error, std::string_view told_reason);
  Error Lose(std::vector<uint32_t> ranks, std::string_view what_they_did, const Tensor& tensor);
  Error Lose(Loss loss);
  [[nodiscard]] Error EndError() const;
  [[nodiscard]] Duration grace() const { return options_.timeout / 4; }

  const Options options_;
  const std::vector<shm::Link> links_;

  // These belong to the thread that sums.
  std::vector<Peer> peers_;
  Turn turn_;
  std::optional<Error> failure_;
  std::vector<float> selected_rows_;

  // Copies for position().
  std::atomic<uint64_t> step_ = 0;
  std::atomic<int64_t> awaited_rank_ = kNobody;

  // Both are written once, under the mutex. Ended without a loss means shut down.
  mutable std::mutex mutex_;
  std::atomic<bool> ended_ = false;
  std::optional<Loss> loss_;
};

}  // namespace tandem::exchange
