#include "agent/rpc/leader_link.h"

#include <grpcpp/channel.h>

#include "agent/shm/endpoint.h"
#include "common/log.h"
#include "common/rpc/credentials.h"
#include "common/rpc/release.h"
#include "common/rpc/settings.h"
#include "common/sleep.h"

namespace tandem::agent {
namespace {

constexpr auto kRetryDelay = std::chrono::milliseconds(200);
// Short, because the address may be that of a pod that has gone, where nothing answers at all.
constexpr auto kConnectTimeout = std::chrono::seconds(2);

}  // namespace

LeaderLink::LeaderLink(const v1::AgentConfig& config, HostPort leader)
    : config_(config), topology_(Topology::Of(config)), leader_(std::move(leader)) {}

void LeaderLink::Run(const v1::Registration& registration, PodHost& ranks,
                     const std::stop_token& stop) {
  const std::chrono::seconds timeout(config_.startup_timeout_seconds());
  TimePoint deadline = After(timeout);
  while (!stop.stop_requested()) {
    const std::string obstacle = TryEachAddress({registration, ranks, stop}).message;
    const View last = view();
    if (last.ending || stop.stop_requested()) {
      return;
    }
    if (last.stage == Stage::kJoined) {
      log::Warn("the leader at {} was lost: {}", leader_.ToString(), obstacle);
      StopRanks(registration.pod(), ranks);
    } else if (obstacle != last.obstacle) {
      log::Info("waiting for the leader at {}: {}", leader_.ToString(), obstacle);
    }
    if (last.stage != Stage::kSeeking) {
      deadline = After(timeout);
    } else if (Now() >= deadline) {
      Fail(
          fmt::format("the leader at {} did not take this pod within the startup timeout of {} s: "
                      "{}",
                      leader_.ToString(), timeout.count(), obstacle));
      return;
    }
    SeekAgain(obstacle);
    Sleep(kRetryDelay, stop);
  }
}

Error LeaderLink::TryEachAddress(Attempt attempt) {
  TANDEM_ASSIGN_OR_RETURN(const std::vector<HostPort> addresses, Resolve(leader_));
  auto earlier = std::exchange(unconnected_, {});
  Error error;
  for (const HostPort& address : addresses) {
    attempt.address = address;
    // See rpc::IsStillConnecting.
    std::shared_ptr<grpc::Channel> channel = earlier[address.ToString()];
    if (!channel) {
      TANDEM_ASSIGN_OR_RETURN(channel, rpc::MakeChannel(address));
    }
    if (!channel->WaitForConnected(std::chrono::system_clock::now() + kConnectTimeout)) {
      unconnected_[address.ToString()] = channel;
      error = {Code::kUnavailable, "nothing answers at " + address.ToString()};
      error.message += rpc::DemandsCertificates() ? " with this deployment's certificate" : "";
      continue;
    }
    error = Follow(attempt, channel);
    if (view().stage != Stage::kSeeking) {
      break;
    }
  }
  return error;
}

Error LeaderLink::Follow(const Attempt& attempt, const std::shared_ptr<grpc::Channel>& channel) {
  grpc::ClientContext context;
  const std::stop_callback cancel(attempt.stop, [&] { context.TryCancel(); });
  const auto stream = v1::Pods::Stub(channel).Follow(&context);
  v1::FollowerMessage greeting;
  *greeting.mutable_registration() = attempt.registration;
  *greeting.mutable_registration()->mutable_release() = rpc::OwnRelease();
  stream->Write(greeting);
  {
    const std::lock_guard lock(mutex_);
    context_ = &context;
    writer_.emplace(*stream);
  }

  Status status;
  v1::LeaderMessage message;
  while (status.ok() && stream->Read(&message)) {
    status = Handle(attempt, message);
  }
  // Otherwise the call has ended already, and cancelling would replace its reason.
  if (!status.ok()) {
    context.TryCancel();
  }
  {
    const std::lock_guard lock(mutex_);
    context_ = nullptr;
    writer_.reset();
  }
  const Status finished = rpc::FromGrpc(stream->Finish());
  if (!status.ok()) {
    return status.error();
  }
  return finished.ok() ? Error{Code::kUnavailable, "it ended the call"} : finished.error();
}

Status LeaderLink::Handle(const Attempt& attempt, v1::LeaderMessage& message) {
  switch (message.kind_case()) {
    case v1::LeaderMessage::kAccepted: {
      TANDEM_RETURN_IF_ERROR(
          rpc::CheckReleases({"this pod", rpc::OwnRelease()}, {"its leader", message.release()}));
      log::Info("registered with the leader at {}, which runs {}", attempt.address.ToString(),
                rpc::NameRelease(message.release()));
      const std::lock_guard lock(mutex_);
      view_.stage = Stage::kRegistered;
      view_.obstacle.clear();
      return {};
    }
    case v1::LeaderMessage::kStanding: {
      const std::lock_guard lock(mutex_);
      view_.stage = Stage::kJoined;
      view_.standing = message.standing();
      return {};
    }
    case v1::LeaderMessage::kOrder:
      return Obey(attempt, *message.mutable_order());
    case v1::LeaderMessage::kCall:
      return Forward(attempt, *message.mutable_call());
    case v1::LeaderMessage::kDismissal: {
      const std::lock_guard lock(mutex_);
      view_.ending = view_.ending.value_or(message.dismissal());
      return Error{Code::kCancelled, "it dismissed this pod"};
    }
    case v1::LeaderMessage::KIND_NOT_SET:
      break;
  }
  return Error{Code::kDataLoss, "it sent a malformed message"};
}

Status LeaderLink::Obey(const Attempt& attempt, v1::GroupOrder& order) const {
  const std::vector<uint32_t> groups =
      topology_.GroupsOf(topology_.Pod(attempt.registration.pod()));
  if (std::ranges::count(groups, order.group()) == 0) {
    return Error{Code::kDataLoss, "it sent an order for another pod"};
  }
  if (order.root_address().empty()) {
    order.set_root_address(attempt.address.ToString());
  }
  attempt.ranks.Order(order);
  return {};
}

Status LeaderLink::Forward(const Attempt& attempt, v1::RankCall& call) {
  const RankRange ranks{call.first_rank(), call.rank_count()};
  if (ranks.Intersect(topology_.Pod(attempt.registration.pod())) != ranks ||
      !shm::ChannelOf(call.request())) {
    return Error{Code::kDataLoss, "it sent a malformed call"};
  }
  const TimePoint deadline = After(std::chrono::milliseconds(call.timeout_milliseconds()));
  for (const uint32_t rank : ranks.List()) {
    if (const Status sent =
            attempt.ranks.Send(call.epoch(), {rank}, *call.mutable_request(), deadline);
        !sent.ok()) {
      v1::RankReply refusal;
      refusal.set_id(call.request().id());
      *refusal.mutable_failure() = shm::ToFailure(sent.error());
      OnReply(call.epoch(), rank, refusal);
    }
  }
  return {};
}

void LeaderLink::StopRanks(uint32_t pod, PodHost& ranks) const {
  for (const uint32_t group : topology_.GroupsOf(topology_.Pod(pod))) {
    v1::GroupOrder order;
    order.set_group(group);
    order.set_goal(v1::GroupOrder::GOAL_STOP);
    ranks.Order(order);
  }
}

void LeaderLink::AskToDrain() {
  v1::FollowerMessage message;
  message.mutable_drain();
  Post(std::move(message));
}

LeaderLink::View LeaderLink::view() const {
  const std::lock_guard lock(mutex_);
  return view_;
}

void LeaderLink::OnReply(uint64_t epoch, uint32_t rank, v1::RankReply& reply) {
  v1::FollowerMessage message;
  message.mutable_answer()->set_epoch(epoch);
  message.mutable_answer()->set_rank(rank);
  message.mutable_answer()->mutable_reply()->Swap(&reply);
  Post(std::move(message));
}

void LeaderLink::OnNews(uint32_t /*pod*/, const v1::PodNews& news) {
  v1::FollowerMessage message;
  *message.mutable_news() = news;
  Post(std::move(message));
}

void LeaderLink::SeekAgain(const std::string& obstacle) {
  const std::lock_guard lock(mutex_);
  view_.stage = Stage::kSeeking;
  view_.obstacle = obstacle;
  if (view_.standing != v1::STANDING_LOADING) {
    view_.standing = v1::STANDING_RECOVERING;
  }
}

void LeaderLink::Fail(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (!view_.ending) {
    view_.ending.emplace().set_failure(reason);
  }
}

void LeaderLink::Post(v1::FollowerMessage message) {
  const std::lock_guard lock(mutex_);
  // A leader that does not read is as good as lost.
  if (writer_ && !writer_->Post(std::move(message)).ok()) {
    context_->TryCancel();
  }
}

}  // namespace tandem::agent
