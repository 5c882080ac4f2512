#include <fmt/core.h>

#include <algorithm>

#include "agent/exchange/fan_in.h"
#include "agent/exchange/term.h"

namespace tandem::exchange {
namespace {

// The root sleeps on one link at a time, and this often looks whether another has been closed.
constexpr auto kLookInterval = std::chrono::milliseconds(50);

constexpr std::string_view kLeft = "closed or broke its link";

}  // namespace

Status FanIn::SumAsRoot(const Tensor& tensor) {
  const TimePoint deadline = After(options_.timeout);
  TANDEM_RETURN_IF_ERROR(AwaitMembers(tensor, deadline));
  TANDEM_RETURN_IF_ERROR(FetchOfferedTerms(tensor, deadline));
  TANDEM_RETURN_IF_ERROR(CheckArrivals(tensor));

  ZeroUnselectedRows(tensor);
  for (const Peer& member : peers_) {
    AddTerm(member.message(), tensor);
  }
  const Message sum = WholeMessage(Kind::kSum, tensor);
  for (Peer& member : peers_) {
    TANDEM_RETURN_IF_ERROR(SendToMember(member, sum, tensor, deadline));
  }
  return {};
}

Status FanIn::AwaitMembers(const Tensor& tensor, TimePoint deadline) {
  std::vector<uint32_t> missing;
  for (Peer& member : peers_) {
    // Past the deadline this no longer waits, but still finds those that arrived in time.
    const TimePoint start = Now();
    const Peer* absent = AwaitMember(member, deadline);
    options_.note_wait(member.rank(), start);
    if (absent != nullptr) {
      if (Now() < deadline) {
        return Lose({absent->rank()}, kLeft, tensor);
      }
      missing.push_back(member.rank());
    }
  }
  if (!missing.empty()) {
    const double seconds = ToSeconds(options_.timeout);
    return Lose(std::move(missing), fmt::format("did not arrive within {:g} s", seconds), tensor);
  }
  return {};
}

const Peer* FanIn::AwaitMember(Peer& member, TimePoint deadline) {
  awaited_rank_ = member.rank();
  while (true) {
    const TimePoint look = std::min(deadline, After(kLookInterval));
    const Result<bool> arrived = member.Await(turn_, look, deadline);
    if (arrived.ok() && *arrived) {
      return nullptr;
    }
    if (!arrived.ok() || Now() >= deadline) {
      return &member;
    }
    for (const Peer& other : peers_) {
      if (other.closed()) {
        return &other;
      }
    }
  }
}

Status FanIn::FetchOfferedTerms(const Tensor& tensor, TimePoint deadline) {
  const auto has_offered = [this](const Peer& member) {
    return member.message().Is(Kind::kOffer) && member.message().turn() == turn_;
  };
  if (std::none_of(peers_.begin(), peers_.end(), has_offered)) {
    return {};
  }
  // From the first go-ahead on, the step may fail only after every offered term has been read.
  for (Peer& member : peers_) {
    if (has_offered(member)) {
      member.Drop();
      TANDEM_RETURN_IF_ERROR(
          SendToMember(member, {.header = {.kind = Kind::kGoAhead}}, tensor, deadline));
    }
  }
  return AwaitMembers(tensor, std::max(deadline, After(grace())));
}

Status FanIn::CheckArrival(const Peer& member, const Tensor& tensor) const {
  const Message& message = member.message();
  if (message.turn() != turn_) {
    return Error{
        Code::kDataLoss,
        fmt::format("rank {} is at round {} of step {}, not round {} of step {}", member.rank(),
                    message.header.round, message.header.step, turn_.round, turn_.step)};
  }
  if (message.Is(Kind::kFailure)) {
    return Error{CodeFromNumber(message.header.code),
                 fmt::format("rank {}: {}", member.rank(), message.text)};
  }
  if (const Status status = CheckTerm(message, tensor); !status.ok()) {
    return Error{status.error().code,
                 fmt::format("rank {} sent {}", member.rank(), status.error().message)};
  }
  return {};
}

Status FanIn::CheckArrivals(const Tensor& tensor) {
  std::optional<Error> failure;
  for (Peer& member : peers_) {
    const Status status = CheckArrival(member, tensor);
    if (status.ok()) {
      continue;
    }
    if (failure) {
      failure->message += "; " + status.error().message;
    } else {
      failure = status.error();
    }
    // Fail looks for failures, and a member that left this step early waits in the next. Anything
    // else is garbage, which must not fail later steps too.
    const Message& message = member.message();
    const bool is_failure = message.Is(Kind::kFailure) && message.turn() == turn_;
    if (!is_failure && message.turn() != Turn{.step = turn_.step + 1}) {
      member.Drop();
    }
  }
  if (!failure) {
    return {};
  }
  Fail(*failure, failure->message);
  return *failure;
}

Status FanIn::SendToMember(Peer& member, const Message& message, const Tensor& tensor,
                           TimePoint deadline) {
  awaited_rank_ = member.rank();
  const Status status = member.Send(turn_, message, std::max(deadline, After(grace())));
  if (!status.ok()) {
    const bool is_late = status.error().code == Code::kDeadlineExceeded;
    return Lose({member.rank()}, is_late ? "stopped reading" : kLeft, tensor);
  }
  return {};
}

}  // namespace tandem::exchange
