#include "agent/rpc/followers.h"

#include <algorithm>

#include "agent/engine/engine.h"
#include "common/log.h"
#include "common/rpc/settings.h"

namespace tandem::agent {
namespace {

constexpr size_t kEpochBytes = 16;
// A follower hangs up as soon as it has read its dismissal.
constexpr auto kDismissalTimeout = std::chrono::seconds(1);

Error Refusal(std::string message) {
  return {Code::kFailedPrecondition, std::move(message)};
}

}  // namespace

Followers::Followers(const v1::AgentConfig& config, std::string instance, RankListener& listener)
    : config_(config),
      topology_(Topology::Of(config.native())),
      instance_(std::move(instance)),
      listener_(listener) {}

Status Followers::Serve(grpc::ServerContext& context, Stream& stream) {
  v1::FollowerMessage message;
  if (!stream.Read(&message)) {
    return CallerGone();
  }
  TANDEM_RETURN_IF_ERROR(CheckIdentity(message.registration()));
  TANDEM_ASSIGN_OR_RETURN(HostPort address, rpc::ParsePeer(context.peer()));
  address.port = message.registration().port();
  Follower follower{message.registration(), address, StreamWriter<v1::LeaderMessage>(stream)};
  TANDEM_RETURN_IF_ERROR(Register(follower));

  Status status;
  while (status.ok() && stream.Read(&message)) {
    status = Handle(follower, message);
  }
  Unregister(follower, status.ok() ? "its connection ended" : status.error().message);
  context.TryCancel();
  return status;
}

Status Followers::CheckIdentity(const v1::Registration& registration) const {
  if (registration.deployment() != config_.deployment() || registration.instance() != instance_) {
    return Refusal(fmt::format("the agent there leads {} of {}", instance_, config_.deployment()));
  }
  if (registration.config_hash() != HashOf(config_)) {
    return Refusal("the leader has another configuration");
  }
  if (registration.pod() == 0 || registration.pod() >= topology_.pods() ||
      registration.pids_size() != static_cast<int>(topology_.ranks_per_pod)) {
    return Refusal(fmt::format("the instance has no pod {} with {} ranks", registration.pod(),
                               registration.pids_size()));
  }
  return {};
}

Status Followers::Register(Follower& follower) {
  const uint32_t pod = follower.registration.pod();
  {
    const std::lock_guard lock(mutex_);
    if (gathered_ || dismissed_) {
      return Refusal("the leader has started without this pod, or is stopping");
    }
    if (!followers_.emplace(pod, &follower).second) {
      return Refusal(fmt::format("another pod {} is registered", pod));
    }
    v1::LeaderMessage accepted;
    accepted.mutable_accepted();
    std::ignore = follower.writer.Post(accepted);
    changed_.notify_all();
  }
  log::Info("pod {} has registered from {}", pod, follower.address.ToString());
  return {};
}

void Followers::Unregister(const Follower& follower, std::string_view reason) {
  const uint32_t pod = follower.registration.pod();
  std::unique_lock lock(mutex_);
  followers_.erase(pod);
  changed_.notify_all();
  if (gathered_ && !dismissed_) {
    lock.unlock();
    const std::vector<uint32_t> ranks = topology_.Pod(pod).List();
    listener_.OnFault(
        MakeFault(ranks, fmt::format("pod {} at {} was lost with {}: {}", pod,
                                     follower.address.host, NameRanks(ranks), reason)));
  }
}

Status Followers::Handle(Follower& follower, v1::FollowerMessage& message) {
  const auto& blamed = message.fault().ranks();
  const auto exists = [this](uint32_t rank) { return topology_.all().Contains(rank); };
  if (message.has_answer() &&
      topology_.Pod(follower.registration.pod()).Contains(message.answer().rank())) {
    listener_.OnReply(message.answer().rank(), *message.mutable_answer()->mutable_reply());
  } else if (!blamed.empty() && std::all_of(blamed.begin(), blamed.end(), exists)) {
    listener_.OnFault(message.fault());
  } else if (message.has_load_progress()) {
    const std::lock_guard lock(mutex_);
    follower.load_progress = message.load_progress();
  } else if (message.has_drain()) {
    const std::lock_guard lock(mutex_);
    // Until then the follower just leaves, and another can take its place.
    drain_requested_ = gathered_;
  } else {
    return Error{Code::kDataLoss, "it sent a malformed message"};
  }
  return {};
}

Result<std::string> Followers::Gather(Duration timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, timeout, [this] { return MissingPods().empty() || dismissed_; });
  if (const std::vector<uint32_t> missing = MissingPods(); !missing.empty()) {
    return Error{Code::kUnavailable,
                 fmt::format("{} did not register within the startup timeout of {:g} s",
                             NameNumbered("pod", missing), ToSeconds(timeout))};
  }
  gathered_ = true;
  v1::LeaderMessage message;
  v1::RankTable& table = *message.mutable_table();
  table.set_epoch(RandomHex(kEpochBytes));
  table.add_addresses("");
  for (const auto& [pod, follower] : followers_) {
    table.add_addresses(follower->address.ToString());
  }
  Broadcast(message);
  return table.epoch();
}

Status Followers::Send(RankRange ranks, v1::RankRequest& request, TimePoint deadline) {
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(TimeUntil(deadline));
  for (uint32_t pod = topology_.PodOf(ranks.first); pod <= topology_.PodOf(ranks.end() - 1);
       ++pod) {
    const RankRange part = ranks.Intersect(topology_.Pod(pod));
    v1::LeaderMessage message;
    v1::RankCall& call = *message.mutable_call();
    call.set_first_rank(part.first);
    call.set_rank_count(part.count);
    call.set_timeout_milliseconds(timeout.count());
    *call.mutable_request() = request;
    const std::lock_guard lock(mutex_);
    // The fault of a follower that has gone is on its way, and ends the call with the reason.
    if (const auto found = followers_.find(pod); found != followers_.end()) {
      TANDEM_RETURN_IF_ERROR(found->second->writer.Post(std::move(message)));
    }
  }
  return {};
}

void Followers::AnnounceServing() {
  v1::LeaderMessage message;
  message.mutable_serving();
  const std::lock_guard lock(mutex_);
  Broadcast(message);
}

void Followers::Dismiss(const v1::Dismissal& dismissal) {
  std::unique_lock lock(mutex_);
  const bool is_first = !std::exchange(dismissed_, true);
  changed_.notify_all();
  // Until then their ranks are untouched, and can wait for the next leader.
  if (is_first && gathered_) {
    v1::LeaderMessage message;
    *message.mutable_dismissal() = dismissal;
    Broadcast(message);
    changed_.wait_for(lock, kDismissalTimeout, [this] { return followers_.empty(); });
  }
}

Followers::View Followers::view() const {
  const std::lock_guard lock(mutex_);
  View view{.drain_requested = drain_requested_};
  if (!gathered_) {
    view.missing_pods = MissingPods();
  }
  for (const auto& [pod, follower] : followers_) {
    uint32_t rank = topology_.Pod(pod).first;
    for (const pid_t pid : follower->registration.pids()) {
      view.pids[rank++] = pid;
    }
    view.load_progress = std::min(view.load_progress, follower->load_progress);
  }
  return view;
}

std::vector<uint32_t> Followers::MissingPods() const {
  std::vector<uint32_t> missing;
  for (uint32_t pod = 1; pod < topology_.pods(); ++pod) {
    if (!followers_.contains(pod)) {
      missing.push_back(pod);
    }
  }
  return missing;
}

void Followers::Broadcast(const v1::LeaderMessage& message) {
  for (const auto& [pod, follower] : followers_) {
    // A follower that is this far behind is about to miss a deadline.
    std::ignore = follower->writer.Post(message);
  }
}

}  // namespace tandem::agent
