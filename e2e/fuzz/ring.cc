// A ring whose positions and bytes a broken rank has written.
#include "agent/shm/ring.h"

#include <array>
#include <cstring>

#include "e2e/fuzz/target.h"

namespace tandem::fuzz {

void Try(std::string_view input) {
  constexpr size_t kCapacity = 256;
  std::array<uint64_t, 2> positions{};
  if (input.size() < sizeof positions) {
    return;
  }
  std::memcpy(positions.data(), input.data(), sizeof positions);
  std::vector<char> data(kCapacity);
  input.copy(data.data(), kCapacity, sizeof positions);

  for (const bool reads : {true, false}) {
    shm::RingState state{};
    state.written = positions[0];
    state.consumed = positions[1];
    shm::Ring ring(state, data);
    ring.set_waiting({.grace = Duration::zero(), .limit = Duration::zero()});
    Require(ring.unread_bytes() <= kCapacity, "more is unread than fits");
    std::string message;
    while (reads && ring.Read(message, Now()).ok()) {
      Require(message.size() <= kCapacity, "a message is longer than what was written");
    }
    if (!reads) {
      std::ignore = ring.Write(input, Now());
    }
  }
}

}  // namespace tandem::fuzz
