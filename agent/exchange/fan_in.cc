#include "agent/exchange/fan_in.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "agent/exchange/term.h"

namespace tandem::exchange {
namespace {

// Ranks with equal shares reach a sum within this of each other, and a wake-up from sleep would
// cost each of them tens of microseconds, twice a layer.
constexpr auto kSpin = std::chrono::microseconds(500);

}  // namespace

FanIn::FanIn(const Options& options, std::vector<shm::Link> links)
    : options_(options), links_(std::move(links)) {
  if (index() >= size() || links_.size() != (index() == 0 ? size() - 1 : 1)) {
    Abort(fmt::format("place {} of {} was given {} links", index(), size(), links_.size()));
  }
  const shm::Ring::Waiting waiting{.spin = kSpin, .grace = grace()};
  for (const shm::Link& link : links_) {
    if (index() == 0) {
      const uint32_t rank = options.first_rank + 1 + peers_.size();
      peers_.emplace_back(rank, link.ToMember(), link.ToRoot(), waiting);
    } else {
      peers_.emplace_back(options.first_rank, link.ToRoot(), link.ToMember(), waiting);
    }
  }
}

void FanIn::BeginStep(uint64_t step) {
  const Turn first{.step = step};
  // Peers would drop this step's messages as stale, or take an old failure for its own.
  if (!peers_.empty() && (first < turn_ || (first == turn_ && failure_))) {
    failure_ = {Code::kInvalidArgument,
                fmt::format("step {} cannot follow step {}", step, turn_.step)};
    return;
  }
  turn_ = first;
  step_ = step;
  failure_.reset();
}

Status FanIn::Sum(const Tensor& tensor) {
  Status checked = CheckTensor(tensor);
  if (checked.ok() && !peers_.empty()) {
    checked = CheckSize(tensor);
  }
  if (!checked.ok()) {
    FailStep(checked.error());
  }
  if (ended_) {
    return EndError();
  }
  if (failure_) {
    return *failure_;
  }
  Status status = index() == 0 ? SumAsRoot(tensor) : SumAsMember(tensor);
  awaited_rank_ = kNobody;
  if (status.ok()) {
    ++turn_.round;
    options_.note_progress();
  }
  return status;
}

void FanIn::FailStep(const Error& reason) {
  if (ended_ || failure_) {
    return;
  }
  const Error named = reason.Within(fmt::format("rank {}", options_.first_rank + index()));
  // The root names a member itself.
  Fail(named, index() == 0 ? named.message : reason.message);
}

void FanIn::Shutdown() {
  const std::lock_guard lock(mutex_);
  ended_ = true;
  for (const shm::Link& link : links_) {
    link.CloseRings();
  }
}

std::optional<FanIn::Loss> FanIn::loss() const {
  const std::lock_guard lock(mutex_);
  return loss_;
}

FanIn::Position FanIn::position() const {
  Position position{.step = step_};
  if (const int64_t rank = awaited_rank_; rank != kNobody) {
    position.awaited_rank = rank;
  }
  return position;
}

void FanIn::Fail(const Error& error, std::string_view told_reason) {
  failure_ = error;
  const Message failure{
      .header = {.kind = Kind::kFailure, .code = static_cast<uint16_t>(error.code)},
      .text = told_reason};
  const TimePoint deadline = After(options_.timeout);
  for (Peer& peer : peers_) {
    // Looking also drops what is stale, which a run of failed steps would otherwise pile up.
    const Result<bool> spoke = peer.Await(turn_, Now(), deadline);
    const bool knows =
        spoke.ok() && *spoke && peer.message().Is(Kind::kFailure) && peer.message().turn() == turn_;
    if (!knows) {
      // A write that fails closes its ring, which the next Sum finds.
      std::ignore = peer.Send(turn_, failure, deadline);
    }
  }
}

Error FanIn::Lose(std::vector<uint32_t> ranks, std::string_view what_they_did,
                  const Tensor& tensor) {
  std::string message =
      fmt::format("{} {} {} at \"{}\" in step {}", ranks.size() == 1 ? "rank" : "ranks",
                  fmt::join(ranks, ", "), what_they_did, tensor.name, turn_.step);
  return Lose({std::move(ranks), std::move(message)});
}

Error FanIn::Lose(Loss loss) {
  {
    const std::lock_guard lock(mutex_);
    // After Shutdown, the closed links are our own doing.
    if (!ended_) {
      loss_ = loss;
      ended_ = true;
    }
  }
  if (index() == 0) {
    // The lost ranks are told too: one that was only slow must not blame the root.
    const Message notice{.header = {.kind = Kind::kLoss},
                         .numbers = AsBytes(std::span(loss.ranks)),
                         .text = loss.message};
    for (Peer& member : peers_) {
      member.SendLastWords(turn_, notice);
    }
  }
  Shutdown();
  return EndError();
}

Error FanIn::EndError() const {
  const std::lock_guard lock(mutex_);
  return {Code::kUnavailable, loss_ ? loss_->message : "the exchange has been shut down"};
}

}  // namespace tandem::exchange
