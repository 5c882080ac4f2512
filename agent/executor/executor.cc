#include "agent/executor/executor.h"

#include <fmt/core.h>

#include <array>

#include "agent/executor/stillness.h"
#include "agent/shm/endpoint.h"

namespace tandem::agent {
namespace {

const std::string& MethodName(int method) {
  return v1::RankRequest::descriptor()->FindFieldByNumber(method)->name();
}

// A failure that only repeats another rank's would hide where it began.
bool IsEcho(const RankFailure& failure) {
  return failure.error.code == Code::kAborted;
}

bool IsHearsay(const v1::Fault& fault) {
  return fault.cause() == v1::Fault::CAUSE_UNREACHABLE;
}

bool Explains(const v1::Fault& later, const v1::Fault& first) {
  return IsHearsay(first) && !IsHearsay(later) &&
         std::ranges::find_first_of(later.ranks(), first.ranks()) != later.ranks().end();
}

}  // namespace

Executor::Pending::Pending(Executor& executor, RankRange ranks, const v1::RankRequest& request,
                           Duration timeout)
    : executor_(executor),
      ranks_(ranks),
      method_(request.method_case()),
      is_recovery_(shm::ChannelOf(request) == shm::Channel::kRecovery),
      timeout_(timeout),
      replies_(ranks.count) {}

Executor::Pending::~Pending() {
  const std::lock_guard lock(executor_.mutex_);
  std::erase(executor_.pending_, this);
}

Result<Replies> Executor::Pending::Wait() {
  TANDEM_RETURN_IF_ERROR(WaitInPlace());
  return std::move(replies_);
}

Result<std::span<v1::RankReply>> Executor::Pending::WaitInPlace() {
  std::unique_lock lock(executor_.mutex_);
  const auto is_settled = [this] { return IsSettled(); };
  for (TimePoint deadline = deadline_; !is_settled();) {
    const TimePoint look = std::max(Now(), std::min(deadline, After(Stillness::kLongestGap)));
    if (settled_.wait_until(lock, look, is_settled)) {
      break;
    }
    // Waking that late means that we were paused, and the reply may be waiting to be read.
    if (const Duration delay = Now() - look; delay > Stillness::kLongestGap) {
      deadline += delay + Stillness::kLongestGap;
    } else if (Now() >= deadline) {
      BlameSilentRanks();
      break;
    }
  }
  std::erase(executor_.pending_, this);
  TANDEM_RETURN_IF_ERROR(Outcome());
  return std::span(replies_);
}

bool Executor::Pending::settled() const {
  const std::lock_guard lock(executor_.mutex_);
  return IsSettled();
}

std::vector<uint32_t> Executor::Pending::failed_ranks() const {
  std::vector<uint32_t> failed;
  for (const RankFailure& failure : Failures()) {
    if (!IsEcho(failure)) {
      failed.push_back(failure.rank);
    }
  }
  return failed;
}

void Executor::Pending::Fail(const Error& error) {
  if (!error_ && answered_ < ranks_.count) {
    error_ = error;
    settled_.notify_one();
  }
}

void Executor::Pending::BlameSilentRanks() {
  std::vector<uint32_t> silent = ranks_.List();
  std::erase_if(silent, [this](uint32_t rank) { return replies_[rank - ranks_.first].id() != 0; });
  executor_.Lose(MakeFault(v1::Fault::CAUSE_STUCK, silent,
                           fmt::format("{} did not answer {} within {:g} s", NameRanks(silent),
                                       MethodName(method_), ToSeconds(timeout_))));
}

std::vector<RankFailure> Executor::Pending::Failures() const {
  std::vector<RankFailure> failures;
  for (uint32_t place = 0; place < replies_.size(); ++place) {
    if (replies_[place].has_failure()) {
      failures.push_back({ranks_.first + place, shm::FromFailure(replies_[place].failure())});
    }
  }
  return failures;
}

Status Executor::Pending::Outcome() const {
  std::vector<RankFailure> failures = Failures();
  if (failures.empty()) {
    return error_ ? *error_ : Status();
  }
  if (!std::ranges::all_of(failures, IsEcho)) {
    std::erase_if(failures, IsEcho);
  }
  const Error folded = FoldFailures(failures, ranks_.count);
  return error_ ? Error{error_->code, error_->message + "; " + folded.message} : folded;
}

std::unique_ptr<Executor::Pending> Executor::Start(RankRange ranks, v1::RankRequest& request,
                                                   Duration timeout) {
  std::unique_ptr<Pending> call(new Pending(*this, ranks, request, timeout));
  Restart(*call, request);
  return call;
}

void Executor::Restart(Pending& call, v1::RankRequest& request) {
  call.deadline_ = After(call.timeout_);
  call.answered_ = 0;
  for (v1::RankReply& reply : call.replies_) {
    reply.set_id(0);
  }
  {
    const std::lock_guard lock(mutex_);
    call.error_ = Obstacle(call);
    if (call.error_) {
      return;
    }
    call.id_ = ++last_id_;
    pending_.push_back(&call);
    request.set_id(call.id_);
  }
  if (const Status sent = host_->Send(call.ranks_, request, call.deadline_); !sent.ok()) {
    const std::lock_guard lock(mutex_);
    call.Fail(sent.error().Within(NameRanks(call.ranks_.List())));
  }
}

EachReply Executor::CallEach(RankRange ranks, v1::RankRequest& request, Duration timeout) {
  std::vector<std::unique_ptr<Pending>> calls;
  calls.reserve(ranks.count);
  for (const uint32_t rank : ranks.List()) {
    calls.push_back(Start({rank}, request, timeout));
  }
  EachReply each;
  for (const std::unique_ptr<Pending>& call : calls) {
    Result<Replies> replies = call->Wait();
    if (replies.ok()) {
      each.emplace_back(std::move(replies->front()));
    } else {
      const std::vector<RankFailure> own = call->Failures();
      each.emplace_back(own.empty() ? replies.error() : own.front().error);
    }
  }
  return each;
}

void Executor::Close(const Error& reason) {
  const std::lock_guard lock(mutex_);
  closed_ = closed_.value_or(reason);
  FailObstructedCalls();
}

bool Executor::AwaitEnd(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  return ended_.wait(lock, stop, [this] { return first_fault_ || closed_; });
}

bool Executor::AwaitEnd(Duration patience) {
  std::unique_lock lock(mutex_);
  return ended_.wait_for(lock, patience, [this] { return first_fault_ || closed_; });
}

std::optional<v1::Fault> Executor::Verdict(Duration patience) {
  std::unique_lock lock(mutex_);
  ended_.wait_for(lock, patience, [this] { return first_fault_ && !IsHearsay(*first_fault_); });
  return first_fault_;
}

void Executor::OnReply(uint32_t rank, v1::RankReply& reply) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(pending_, reply.id(), &Pending::id_);
  if (found == pending_.end() || !(*found)->ranks_.Contains(rank)) {
    return;
  }
  Pending& call = **found;
  v1::RankReply& place = call.replies_[rank - call.ranks_.first];
  if (place.id() != 0) {
    return;
  }
  if (!reply.has_failure() && static_cast<int>(reply.result_case()) != call.method_) {
    Lose(MakeFault(
        v1::Fault::CAUSE_PROTOCOL, std::array{rank},
        fmt::format("rank {} answered {} without its result", rank, MethodName(call.method_))));
    return;
  }
  place.Swap(&reply);
  if (++call.answered_ == call.ranks_.count) {
    call.settled_.notify_one();
  }
}

void Executor::OnFault(const v1::Fault& fault) {
  const std::lock_guard lock(mutex_);
  Lose(fault);
}

void Executor::Lose(const v1::Fault& fault) {
  if (!first_fault_ || Explains(fault, *first_fault_)) {
    first_fault_ = fault;
  }
  for (const uint32_t rank : fault.ranks()) {
    lost_.try_emplace(rank, Error{Code::kUnavailable, fault.message()});
  }
  FailObstructedCalls();
}

void Executor::FailObstructedCalls() {
  ended_.notify_all();
  for (Pending* call : pending_) {
    if (const std::optional<Error> obstacle = Obstacle(*call)) {
      call->Fail(*obstacle);
    }
  }
}

std::optional<Error> Executor::Obstacle(const Pending& call) const {
  if (closed_ && !call.is_recovery_) {
    return closed_;
  }
  const RankRange ranks = call.ranks_;
  const auto lost = lost_.lower_bound(ranks.first);
  if (lost == lost_.end() || !ranks.Contains(lost->first)) {
    return std::nullopt;
  }
  // Later losses in the range tend to follow from the first.
  const bool has_first = std::ranges::any_of(first_fault_->ranks(),
                                             [&](uint32_t rank) { return ranks.Contains(rank); });
  return has_first ? Error{Code::kUnavailable, first_fault_->message()} : lost->second;
}

}  // namespace tandem::agent
