#pragma once

#include <cstddef>

#include "agent/shm/ring.h"
#include "agent/shm/shared_memory.h"
#include "common/result.h"
#include "common/unique_fd.h"

namespace tandem::shm {

// A member inherits its link on this descriptor. A root inherits the link to place i on
// kFirstLinkFd + i - 1.
inline constexpr int kFirstLinkFd = 4;

// The memory that a group's root shares with one member. If they are in different pods, each shares
// one with its agent, which relays. The layout is in docs/worker-protocol.md.
class Link {
 public:
  static Result<Link> Create();
  static Result<Link> Attach(UniqueFd fd);

  static size_t bytes();
  [[nodiscard]] int fd() const { return memory_.fd(); }

  // The rings are valid while the link lives, even if it is moved.
  [[nodiscard]] Ring ToRoot() const;
  [[nodiscard]] Ring ToMember() const;
  void CloseRings() const;

 private:
  explicit Link(SharedMemory memory) : memory_(std::move(memory)) {}

  SharedMemory memory_;
};

}  // namespace tandem::shm
