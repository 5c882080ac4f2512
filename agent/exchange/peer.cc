#include "agent/exchange/peer.h"

#include <algorithm>
#include <tuple>

namespace tandem::exchange {

Peer::Peer(uint32_t rank, shm::Ring outgoing, shm::Ring incoming, const shm::Ring::Waiting& waiting)
    : rank_(rank), outgoing_(outgoing), incoming_(incoming), grace_(waiting.grace) {
  outgoing_.set_waiting(waiting);
  incoming_.set_waiting(waiting);
}

Status Peer::Send(Turn turn, const Message& message, TimePoint deadline) {
  const std::string_view text = message.text.substr(0, kMaxTextBytes);
  Header header = message.header;
  header.step = turn.step;
  header.round = turn.round;
  header.number_count = message.numbers.size() / sizeof(uint32_t);
  header.text_bytes = text.size();
  return outgoing_.WriteParts(
      {AsBytes(std::span(&header, 1)), message.numbers, message.values, text}, deadline);
}

void Peer::SendLastWords(Turn turn, const Message& message) {
  if (outgoing_.HasRoomFor(sizeof(Header) + message.numbers.size() + kMaxTextBytes)) {
    // If the ring is closed, there is nobody to tell.
    std::ignore = Send(turn, message, Now());
  }
}

Result<bool> Peer::Await(Turn now, TimePoint wait_end, TimePoint deadline) {
  const TimePoint flood_end = std::max(wait_end, After(grace_));
  while (!message_ || !IsOfUse(*message_, now)) {
    message_.reset();
    if (Now() > flood_end || !incoming_.AwaitReadable(wait_end)) {
      return false;
    }
    TANDEM_RETURN_IF_ERROR(incoming_.Read(received_, deadline));
    message_ = Parse(received_, now);
  }
  return true;
}

void Peer::Drop() {
  dropped_ = message_->header;
  message_.reset();
}

bool Peer::IsOfUse(const Message& message, Turn now) const {
  const bool is_copy =
      message.Is(dropped_.kind) && message.turn() == Turn{dropped_.step, dropped_.round};
  return !is_copy && (message.Is(Kind::kLoss) || message.turn() >= now);
}

}  // namespace tandem::exchange
