#include "agent/shm/link.h"

#include <array>

namespace tandem::shm {
namespace {

// Holds a decode step's tensor. A prompt's flows through in parts that stay in the cache.
constexpr size_t kRingBytes = 128 * 1024;

struct Layout {
  Preamble preamble;
  alignas(64) std::array<RingState, 2> states;
  alignas(4096) std::array<std::array<char, kRingBytes>, 2> data;
};

static_assert(offsetof(Layout, states) == 64 && offsetof(Layout, data) == 4096);

constexpr SharedMemory::Kind kKind = {.magic = {'T', 'A', 'N', 'D', 'E', 'M', 'L', 'K'},
                                      .bytes = sizeof(Layout),
                                      .label = "tandem-link",
                                      .description = "a link between ranks"};

Ring RingAt(const SharedMemory& memory, size_t index) {
  Layout& layout = *static_cast<Layout*>(memory.address());
  return {layout.states[index], layout.data[index]};
}

}  // namespace

Result<Link> Link::Create() {
  TANDEM_ASSIGN_OR_RETURN(SharedMemory memory, SharedMemory::Create(kKind));
  return Link(std::move(memory));
}

Result<Link> Link::Attach(UniqueFd fd) {
  TANDEM_ASSIGN_OR_RETURN(SharedMemory memory, SharedMemory::Attach(kKind, std::move(fd)));
  return Link(std::move(memory));
}

size_t Link::bytes() {
  return sizeof(Layout);
}

Ring Link::ToRoot() const {
  return RingAt(memory_, 0);
}

Ring Link::ToMember() const {
  return RingAt(memory_, 1);
}

void Link::CloseRings() const {
  ToRoot().Close();
  ToMember().Close();
}

}  // namespace tandem::shm
