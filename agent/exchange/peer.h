#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "agent/exchange/wire.h"
#include "agent/shm/ring.h"
#include "common/clock.h"
#include "common/result.h"

namespace tandem::exchange {

// The rank at the other end of a link. It must not be moved once it has received.
class Peer {
 public:
  Peer(uint32_t rank, shm::Ring outgoing, shm::Ring incoming, const shm::Ring::Waiting& waiting);

  [[nodiscard]] uint32_t rank() const { return rank_; }
  [[nodiscard]] bool closed() const { return outgoing_.closed() || incoming_.closed(); }

  // Text beyond kMaxTextBytes is cut off.
  Status Send(Turn turn, const Message& message, TimePoint deadline);
  // Never waits, and so may send nothing.
  void SendLastWords(Turn turn, const Message& message);

  // Whether the peer has a message for the turn `now` or a later one, waiting for it to begin until
  // `wait_end`. Stale messages and duplicates are dropped on the way. An error means that the link
  // is closed or broken.
  Result<bool> Await(Turn now, TimePoint wait_end, TimePoint deadline);

  // The message that Await found. It stays there until it is stale or dropped.
  [[nodiscard]] const Message& message() const { return *message_; }
  // Drops it, and any copy that follows.
  void Drop();

 private:
  [[nodiscard]] bool IsOfUse(const Message& message, Turn now) const;

  uint32_t rank_;
  shm::Ring outgoing_;
  shm::Ring incoming_;
  Duration grace_;
  // Kept, so that a steady flow allocates nothing. `message_` points into it.
  std::string received_;
  std::optional<Message> message_;
  Header dropped_;
};

}  // namespace tandem::exchange
