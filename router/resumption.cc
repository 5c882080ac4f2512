#include "router/resumption.h"

#include <fmt/core.h>

#include "common/backoff.h"

namespace tandem::router {
namespace {

// Each may cost a whole prefill. With the pauses below, they last for two seconds on an instance
// that fails at once, which is ample for its Watch to say so.
constexpr int kMaxLossesInARow = 10;
// Damage that comes three times is no accident.
constexpr int kMaxCorruptionsInARow = 3;
// Stops a request that kills a rank every few tokens. A bystander of that many is unlikely: it is
// more than two instances' default restart budgets.
constexpr int kMaxSuspicions = 16;
constexpr Duration kFirstPause = std::chrono::milliseconds(20);
constexpr Duration kLongestPause = std::chrono::milliseconds(500);

// Whether another attempt could end otherwise.
bool IsLoss(const Setback& setback) {
  switch (setback.error.code) {
    case Code::kUnavailable:
    case Code::kAborted:
    case Code::kDataLoss:
    // By an agent that exits.
    case Code::kCancelled:
      return true;
    // Before the hand-off, another instance has taken over the address. After it, the two disagree
    // on the model, and prefill's tokens cannot be trusted.
    case Code::kFailedPrecondition:
      return setback.stage < Stage::kTransfer;
    // As gRPC reports some broken connections, here that between decode and prefill.
    case Code::kInternal:
      return setback.stage == Stage::kTransfer;
    default:
      return false;
  }
}

}  // namespace

Result<Duration> Resumption::Judge(const Setback& setback) {
  // A request that was once accepted is not turned away for a full queue.
  if (setback.error.code == Code::kResourceExhausted && resumed()) {
    const Duration pause = Strike(setback);
    if (pause > Duration::zero() && patience() == Duration::zero()) {
      return OutOfPatience(setback.error);
    }
    return std::min(pause, patience());
  }
  if (!IsLoss(setback)) {
    return setback.error;
  }
  TANDEM_RETURN_IF_ERROR(CountLoss(setback.error));
  return std::min(Strike(setback), patience());
}

void Resumption::NoteProgress() {
  streak_ = {};
}

Duration Resumption::patience() const {
  return std::max(timeout_ - streak_.waited, Duration::zero());
}

Error Resumption::OutOfPatience(const Error& obstacle) const {
  if (!last_loss_) {
    return obstacle;
  }
  return {Code::kUnavailable,
          fmt::format("{}; the request could not be resumed within {:g} s: {}", last_loss_->message,
                      ToSeconds(timeout_), obstacle.message)};
}

Status Resumption::CountLoss(const Error& error) {
  last_loss_ = error;
  if (error.code == Code::kAborted) {
    if (std::exchange(streak_.suspect, true)) {
      return error.Within("a rank failed twice while it computed this request, so do not retry it");
    }
    if (++suspicions_ == kMaxSuspicions) {
      return error.Within(
          fmt::format("ranks failed {} times while they computed this request, so do not retry it",
                      suspicions_));
    }
  }
  ++streak_.losses;
  if (error.code == Code::kDataLoss && ++streak_.corruptions == kMaxCorruptionsInARow) {
    return error.Within(fmt::format("gave up after {} attempts", streak_.losses));
  }
  if (streak_.losses == kMaxLossesInARow) {
    return Error{Code::kUnavailable,
                 fmt::format("gave up after {} attempts: {}", streak_.losses, error.message)};
  }
  return {};
}

Duration Resumption::Strike(const Setback& setback) {
  Strikes& strikes = streak_.strikes;
  uint32_t count = 0;
  if (setback.stage == Stage::kTransfer) {
    // Either end may be at fault, or the way between them.
    count = std::min(++strikes[setback.decode], ++strikes[setback.prefill]);
  } else {
    count = ++strikes[setback.stage == Stage::kPrefill ? setback.prefill : setback.decode];
  }
  // An instance gets a second strike only if there was none without a first.
  return Backoff(count - 1, kFirstPause, kLongestPause);
}

}  // namespace tandem::router
