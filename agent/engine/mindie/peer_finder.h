#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "common/host_port.h"
#include "proto/peers.pb.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace tandem::agent::mindie {

// Follows the offers of the other role's instances of this revision.
class PeerFinder {
 public:
  PeerFinder(const v1::AgentConfig& config, std::vector<HostPort> names);

  // Looks the names up again and again, with a thread for each address, until `stop`.
  void Run(const std::stop_token& stop);

  // Any thread may ask. A peer that is cut off but still listed stays: a link is made by both ends,
  // so one that only this end had dropped could not be made again.
  [[nodiscard]] std::vector<v1::Offer> offers() const;

 private:
  struct Sighting {
    v1::Offer offer;
    bool connected = false;
  };

  void Follow(const HostPort& address, const std::stop_token& stop);
  Status Watch(const std::string& address, const std::shared_ptr<grpc::Channel>& channel,
               const std::stop_token& stop);
  [[nodiscard]] bool IsConnected(const std::string& address) const;

  const std::vector<HostPort> names_;
  v1::OfferRequest request_;

  mutable std::mutex mutex_;
  // By address.
  std::map<std::string, Sighting> sightings_;
};

}  // namespace tandem::agent::mindie
