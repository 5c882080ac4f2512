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
  // The same. One step after another reuses the message's memory.
  Status Await(v1::RankRequest& request);
  Status Await(v1::RankReply& reply);

 private:
  Endpoint(Ring outgoing, Ring incoming) : outgoing_(outgoing), incoming_(incoming) {}

  template <typename Envelope>
  Status AwaitEnvelope(Envelope& envelope);
  Status Parse(google::protobuf::MessageLite& message) const;

  Ring outgoing_;
  Ring incoming_;
  // Kept, so that a steady flow of messages allocates no buffers.
  std::string sent_bytes_;
  std::string received_bytes_;
};

// Empties a RankRequest or a RankReply, but leaves it an empty step if it has one. Clear would free
// that step's memory.
template <typename Envelope>
void ClearKeepingStep(Envelope& envelope) {
  auto* step = envelope.release_step();
  envelope.Clear();
  if (step != nullptr) {
    step->Clear();
    envelope.set_allocated_step(step);
  }
}

// Nothing for a request without a known method.
std::optional<Channel> ChannelOf(const v1::RankRequest& request);

v1::Failure ToFailure(const Error& error);
Error FromFailure(const v1::Failure& failure);

}  // namespace tandem::shm
