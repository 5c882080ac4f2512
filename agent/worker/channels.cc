#include "agent/worker/channels.h"

#include "common/log.h"

namespace tandem::worker {
namespace {

// The agent reads each ring on a thread that does nothing else.
constexpr auto kSendTimeout = std::chrono::minutes(1);

void Answer(const Channels::Handler& handle, const v1::RankRequest& request, v1::RankReply& reply) {
  shm::ClearKeepingStep(reply);
  reply.set_id(request.id());
  const TimePoint deadline(std::chrono::nanoseconds(request.deadline_nanoseconds()));
  const Status status = Now() < deadline
                            ? handle(request, reply)
                            : Error{Code::kDeadlineExceeded, "the request came after its deadline"};
  if (!status.ok()) {
    *reply.mutable_failure() = shm::ToFailure(status.error());
  }
}

}  // namespace

Channels::Channels(const shm::Segment& segment)
    : segment_(segment), errors_(shm::Endpoint::OfRank(segment, shm::Channel::kError)) {}

Status Channels::Serve(shm::Channel channel, const Handler& handle) {
  auto endpoint = shm::Endpoint::OfRank(segment_, channel);
  v1::RankRequest request;
  v1::RankReply reply;
  Status status = endpoint.Await(request);
  while (status.ok()) {
    Answer(handle, request, reply);
    status = endpoint.Send(reply, After(kSendTimeout));
    if (status.ok()) {
      status = endpoint.Await(request);
    }
  }
  const bool closed_by_peer = status.error().code == Code::kUnavailable;
  if (!closed_by_peer) {
    v1::Fault fault;
    fault.set_message(status.error().message);
    Report(fault);
  }
  segment_.CloseRings();
  return closed_by_peer ? Status() : status;
}

void Channels::Report(const v1::Fault& fault) {
  const std::lock_guard lock(errors_mutex_);
  if (!errors_.Send(fault, After(kSendTimeout)).ok()) {
    log::Error("{}", fault.message());
  }
}

}  // namespace tandem::worker
