#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "common/result.h"
#include "common/rpc/release.h"
#include "proto/instance.pb.h"
#include "router/instances/listeners.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace tandem::router {

// The end of an instance's Watch.
struct Loss {
  // kUnavailable, and names the instance.
  Error error;
  // It was cut off, frozen or powered off, so its peers have not been told either.
  bool silent = false;
};

// By address, how often an instance has just failed a request.
using Strikes = std::map<std::string, uint32_t>;

struct Instance {
  // Whether its release works with the router's.
  [[nodiscard]] bool IsUsable() const {
    return rpc::WorkTogether(rpc::OwnRelease(), state.release());
  }
  [[nodiscard]] bool IsReadyAs(v1::Role role) const {
    return state.ready() && state.role() == role && IsUsable();
  }

  // IP:PORT of its agent.
  std::string address;
  std::shared_ptr<grpc::Channel> channel;
  // As last reported; neither ready nor recovering while its watch is down.
  v1::InstanceState state;
  // Whether the agent that reported it still answers.
  bool present = false;
  // Legs that this router has open on it.
  uint32_t own_legs = 0;
  uint64_t last_pick = 0;
  Listeners<const Loss&> on_loss;
};

}  // namespace tandem::router
