#pragma once

#include <optional>
#include <string>

#include "agent/shm/ring.h"
#include "agent/shm/segment.h"
#include "proto/rank.pb.h"

namespace tandem::shm {

// One side of a channel, carrying protobuf messages. One thread may send while another receives.
class Endpoint {
 public:
  static Endpoint OfAgent(const Segment& segment, Channel channel) {
    return {segment.ToRank(channel), segment.ToAgent(channel)};
  }
  static Endpoint OfRank(const Segment& segment, Channel channel) {
    return {segment.ToAgent(channel), segment.ToRank(channel)};
  }

  Status Send(const google::protobuf::MessageLite& message, TimePoint deadline);
  // Waits for the next message, or until the ring is closed.
  Status Await(google::protobuf::MessageLite& message);

 private:
  Endpoint(Ring outgoing, Ring incoming) : outgoing_(outgoing), incoming_(incoming) {}

  Ring outgoing_;
  Ring incoming_;
  // Kept, so that a steady flow of messages allocates no buffers.
  std::string sent_bytes_;
  std::string received_bytes_;
};

// Nothing for a request without a known method.
std::optional<Channel> ChannelOf(const v1::RankRequest& request);

v1::Failure ToFailure(const Error& error);
Error FromFailure(const v1::Failure& failure);

}  // namespace tandem::shm
