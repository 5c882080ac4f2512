#include "agent/rpc/followers.h"

#include <algorithm>

#include "agent/engine/engine.h"
#include "agent/executor/rank_host.h"
#include "agent/rpc/news_check.h"
#include "common/log.h"
#include "common/rpc/settings.h"

namespace tandem::agent {
namespace {

// A follower hangs up as soon as it has read its dismissal.
constexpr auto kDismissalTimeout = std::chrono::seconds(1);

// Five of its reports.
constexpr auto kQuietTime = std::chrono::seconds(1);

Error Refusal(std::string message) {
  return {Code::kFailedPrecondition, std::move(message)};
}

}  // namespace

Followers::Followers(const v1::AgentConfig& config, std::string instance, Listener& listener)
    : config_(config),
      topology_(Topology::Of(config)),
      instance_(std::move(instance)),
      listener_(listener),
      gathered_(topology_.pods() == 1) {}

Status Followers::Serve(grpc::ServerContext& context, Stream& stream) {
  v1::FollowerMessage message;
  if (!stream.Read(&message)) {
    return CallerGone();
  }
  const v1::Registration registration = message.registration();
  TANDEM_RETURN_IF_ERROR(CheckIdentity(registration));
  TANDEM_ASSIGN_OR_RETURN(HostPort address, rpc::ParsePeer(context.peer()));
  address.port = registration.port();
  Follower follower{registration.pod(), address, context, StreamWriter<v1::LeaderMessage>(stream)};
  TANDEM_RETURN_IF_ERROR(Register(follower, registration));

  Status status;
  while (status.ok() && stream.Read(&message)) {
    ++follower.messages;
    status = Handle(follower.pod, message);
  }
  Unregister(follower, status.ok() ? "its connection ended" : status.error().message);
  context.TryCancel();
  return status;
}

Status Followers::CheckIdentity(const v1::Registration& registration) {
  if (registration.deployment() != config_.deployment() || registration.instance() != instance_) {
    return Refusal(fmt::format("the agent there leads {} of {}", instance_, config_.deployment()));
  }
  // Before the hash, which two releases may take of different fields.
  TANDEM_RETURN_IF_ERROR(gate_.Admit("the leader", {"its follower", registration.release()}));
  if (registration.config_hash() != HashOf(config_)) {
    return Refusal("the leader has another configuration");
  }
  if (registration.pod() == 0 || registration.pod() >= topology_.pods() ||
      registration.devices_size() != static_cast<int>(topology_.ranks_per_pod)) {
    return Refusal(fmt::format("the instance has no pod {} with {} ranks", registration.pod(),
                               registration.devices_size()));
  }
  return {};
}

Status Followers::Register(Follower& follower, const v1::Registration& registration) {
  {
    const std::lock_guard lock(mutex_);
    if (dismissed_) {
      return Refusal("the leader is stopping");
    }
    if (!followers_.emplace(follower.pod, &follower).second) {
      return Refusal(fmt::format("another pod {} is registered", follower.pod));
    }
    listener_.OnPodJoining(registration);
    v1::LeaderMessage accepted;
    accepted.mutable_accepted();
    *accepted.mutable_release() = rpc::OwnRelease();
    Tell(follower, accepted);
    gathered_ = gathered_ || MissingPods(topology_.all()).empty();
    TellStanding();
    changed_.notify_all();
  }
  log::Info("pod {} has registered from {}, and runs {}", follower.pod, follower.address.ToString(),
            rpc::NameRelease(registration.release()));
  return {};
}

void Followers::Unregister(const Follower& follower, std::string_view reason) {
  const std::lock_guard lock(mutex_);
  followers_.erase(follower.pod);
  changed_.notify_all();
  // Under the lock, so that it cannot be taken for the loss of the pod's successor.
  if (gathered_ && !dismissed_) {
    const std::vector<uint32_t> ranks = topology_.Pod(follower.pod).List();
    const std::string message =
        fmt::format("pod {} at {} was lost with {}: {}", follower.pod, follower.address.host,
                    NameRanks(ranks), follower.why_dropped.empty() ? reason : follower.why_dropped);
    listener_.OnPodLost(follower.pod, MakeFault(v1::Fault::CAUSE_POD_LOST, ranks, message));
  }
}

Status Followers::Handle(uint32_t pod, v1::FollowerMessage& message) {
  if (message.has_answer() && topology_.Pod(pod).Contains(message.answer().rank())) {
    v1::RankAnswer& answer = *message.mutable_answer();
    listener_.OnReply(answer.epoch(), answer.rank(), *answer.mutable_reply());
  } else if (message.has_news() && IsSound(message.news(), topology_, pod)) {
    listener_.OnNews(pod, message.news());
  } else if (message.has_drain()) {
    const std::lock_guard lock(mutex_);
    // Until then the follower just leaves, and another can take its place.
    drain_requested_ = gathered_;
  } else {
    return Error{Code::kDataLoss, "it sent a malformed message"};
  }
  return {};
}

Status Followers::AwaitPods(RankRange ranks, const std::stop_token& stop) {
  const std::chrono::seconds timeout(config_.startup_timeout_seconds());
  const auto missing = [&] { return MissingPods(gathered_ ? ranks : topology_.all()); };
  std::unique_lock lock(mutex_);
  if (changed_.wait_for(lock, stop, timeout, [&] { return missing().empty(); })) {
    return {};
  }
  return Error{
      Code::kUnavailable,
      fmt::format("{} did not register {}within the startup timeout of {} s",
                  NameNumbered("pod", missing()), gathered_ ? "again " : "", timeout.count())};
}

bool Followers::Order(uint32_t pod, v1::GroupOrder order) {
  const std::lock_guard lock(mutex_);
  const auto found = followers_.find(pod);
  if (found == followers_.end()) {
    return false;
  }
  const auto root = followers_.find(topology_.PodOf(topology_.Group(order.group()).first));
  if (root != followers_.end()) {
    order.set_root_address(root->second->address.ToString());
  }
  v1::LeaderMessage message;
  *message.mutable_order() = std::move(order);
  Tell(*found->second, message);
  return true;
}

Status Followers::Send(uint64_t epoch, RankRange ranks, const v1::RankRequest& request,
                       TimePoint deadline) {
  v1::LeaderMessage message;
  v1::RankCall& call = *message.mutable_call();
  call.set_epoch(epoch);
  call.set_first_rank(ranks.first);
  call.set_rank_count(ranks.count);
  call.set_timeout_milliseconds(
      std::chrono::ceil<std::chrono::milliseconds>(TimeUntil(deadline)).count());
  *call.mutable_request() = request;
  const std::lock_guard lock(mutex_);
  // The loss of a follower ends the call, with the reason.
  const auto found = followers_.find(topology_.PodOf(ranks.first));
  return found != followers_.end() ? found->second->writer.Post(std::move(message)) : Status();
}

void Followers::Supervise(v1::Standing standing) {
  const std::chrono::seconds limit(config_.hang_timeout_seconds());
  const std::lock_guard lock(mutex_);
  standing_ = standing;
  TellStanding();
  for (const auto& [pod, follower] : followers_) {
    follower->silent_for = follower->silence.Observe(follower->messages, Now());
    if (follower->silent_for >= limit) {
      Drop(*follower, fmt::format("it was silent for {} s", limit.count()));
    }
  }
}

void Followers::DropIfQuiet(uint32_t pod) {
  const std::lock_guard lock(mutex_);
  const auto found = followers_.find(pod);
  if (found != followers_.end() && found->second->silent_for >= kQuietTime) {
    Drop(*found->second, "it fell silent");
  }
}

void Followers::Dismiss(const v1::Dismissal& dismissal) {
  std::unique_lock lock(mutex_);
  // Until they have gathered they have done nothing, and can wait for the next leader.
  if (std::exchange(dismissed_, true) || !gathered_) {
    return;
  }
  v1::LeaderMessage message;
  *message.mutable_dismissal() = dismissal;
  for (const auto& [pod, follower] : followers_) {
    Tell(*follower, message);
  }
  changed_.wait_for(lock, kDismissalTimeout, [this] { return followers_.empty(); });
}

void Followers::Describe(EngineHealth& health) const {
  const std::lock_guard lock(mutex_);
  health.drain_requested = drain_requested_;
  for (const uint32_t pod : MissingPods(topology_.all())) {
    health.waiting_for.push_back(fmt::format("pod {}", pod));
  }
}

std::vector<uint32_t> Followers::MissingPods(RankRange ranks) const {
  std::vector<uint32_t> pods = topology_.PodsOf(ranks);
  std::erase_if(pods, [this](uint32_t pod) { return pod == 0 || followers_.contains(pod); });
  return pods;
}

void Followers::TellStanding() {
  v1::LeaderMessage message;
  message.set_standing(standing_);
  for (const auto& [pod, follower] : followers_) {
    if (gathered_ && std::exchange(follower->standing_told, standing_) != standing_) {
      Tell(*follower, message);
    }
  }
}

void Followers::Tell(Follower& follower, const v1::LeaderMessage& message) {
  if (!follower.writer.Post(message).ok()) {
    Drop(follower, "it does not read");
  }
}

void Followers::Drop(Follower& follower, std::string reason) {
  if (follower.why_dropped.empty()) {
    follower.why_dropped = std::move(reason);
    follower.context.TryCancel();
  }
}

}  // namespace tandem::agent
