#pragma once

#include <cstdint>

// What an agent and a tandem-keeper share: a SOCK_SEQPACKET pair called the lifeline.
//
// The keeper sends Reports. The agent sends nothing: it shuts its end for writing to ask for a
// polite stop, and closes it, as its death also does, to have everything killed at once. The
// keeper's end closes when no process of the tree is left.
namespace tandem::keeper {

inline constexpr const char* kProgramName = "tandem-keeper";

struct Report {
  // One of the first two comes first. Of the last two, only the first to come counts.
  enum class Kind : int32_t { kStarted, kRefused, kExited, kKilled };

  Kind kind = Kind::kRefused;
  // In the order of the kinds: the pid, errno, the exit status, the signal.
  int32_t number = 0;
};

}  // namespace tandem::keeper
