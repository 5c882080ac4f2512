#include "agent/engine/mindie/peer_finder.h"

#include <grpcpp/channel.h>

#include "agent/engine/mindie/roles.h"
#include "common/backoff.h"
#include "common/log.h"
#include "common/rpc/release.h"
#include "common/rpc/settings.h"
#include "common/sleep.h"
#include "proto/peers.grpc.pb.h"

namespace tandem::agent::mindie {
namespace {

constexpr auto kLookupInterval = std::chrono::seconds(2);
// Each try makes a channel, which costs more than watching a server does.
constexpr Duration kFirstRetryDelay = std::chrono::milliseconds(500);
constexpr Duration kLongestRetryDelay = std::chrono::seconds(5);
// Its address can go to a peer only with a new pod, which takes longer than this to start.
constexpr Duration kStrangerDelay = std::chrono::seconds(15);

// By address. Any failure spoils the whole list, since what is missing would be dropped.
Result<std::map<std::string, HostPort>> LookUp(const std::vector<HostPort>& names) {
  std::map<std::string, HostPort> listed;
  for (const HostPort& name : names) {
    TANDEM_ASSIGN_OR_RETURN(const std::vector<HostPort> addresses, Resolve(name));
    for (const HostPort& address : addresses) {
      listed[address.ToString()] = address;
    }
  }
  return listed;
}

}  // namespace

PeerFinder::PeerFinder(const v1::AgentConfig& config, std::vector<HostPort> names)
    : names_(std::move(names)) {
  request_.set_role(config.role());
  v1::Caller& caller = *request_.mutable_caller();
  caller.set_deployment(config.deployment());
  caller.set_revision(config.revision());
  *caller.mutable_release() = rpc::OwnRelease();
}

void PeerFinder::Run(const std::stop_token& stop) {
  std::map<std::string, std::jthread> followers;
  for (std::string complaint; !stop.stop_requested(); Sleep(kLookupInterval, stop)) {
    const Result<std::map<std::string, HostPort>> listed = LookUp(names_);
    if (!listed.ok()) {
      if (std::exchange(complaint, listed.error().message) != listed.error().message) {
        log::Warn("cannot list the peers: {}", complaint);
      }
      continue;
    }
    std::erase_if(followers, [&](const auto& entry) {
      return !listed->contains(entry.first) && !IsConnected(entry.first);
    });
    for (const auto& entry : *listed) {
      followers.try_emplace(entry.first, [this, address = entry.second](
                                             const std::stop_token& own) { Follow(address, own); });
    }
  }
}

std::vector<v1::Offer> PeerFinder::offers() const {
  std::vector<v1::Offer> offers;
  const std::lock_guard lock(mutex_);
  for (const auto& [address, sighting] : sightings_) {
    if (sighting.offer.has_roster()) {
      offers.push_back(sighting.offer);
    }
  }
  return offers;
}

void PeerFinder::Follow(const HostPort& address, const std::stop_token& stop) {
  const std::string key = address.ToString();
  std::shared_ptr<grpc::Channel> channel;
  for (uint32_t failures = 0; !stop.stop_requested();) {
    if (!rpc::IsStillConnecting(channel)) {
      const auto made = rpc::MakeChannel(address);
      channel = made.ok() ? *made : nullptr;
    }
    const Status ended = channel ? Watch(key, channel, stop) : Status();
    const bool is_stranger = !ended.ok() && (ended.error().code == Code::kFailedPrecondition ||
                                             ended.error().code == Code::kDataLoss);
    std::unique_lock lock(mutex_);
    failures = std::exchange(sightings_[key].connected, false) ? 1 : failures + 1;
    if (is_stranger) {
      sightings_.erase(key);
    }
    lock.unlock();
    Sleep(is_stranger ? kStrangerDelay : Backoff(failures, kFirstRetryDelay, kLongestRetryDelay),
          stop);
  }
  const std::lock_guard lock(mutex_);
  sightings_.erase(key);
}

// The channel's pings end the call if the peer goes silent.
Status PeerFinder::Watch(const std::string& address, const std::shared_ptr<grpc::Channel>& channel,
                         const std::stop_token& stop) {
  grpc::ClientContext context;
  const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
  const auto stream = v1::Peers::Stub(channel).WatchOffer(&context, request_);
  for (v1::Offer offer; stream->Read(&offer);) {
    if (Status sound = offer.has_roster() ? CheckOffer(offer) : Status(); !sound.ok()) {
      log::Warn("cannot link with {}: {}", address, sound.error().message);
      context.TryCancel();
      stream->Finish();
      return sound;
    }
    const std::lock_guard lock(mutex_);
    sightings_[address] = {offer, true};
  }
  return rpc::FromGrpc(stream->Finish());
}

bool PeerFinder::IsConnected(const std::string& address) const {
  const std::lock_guard lock(mutex_);
  const auto found = sightings_.find(address);
  return found != sightings_.end() && found->second.connected;
}

}  // namespace tandem::agent::mindie
