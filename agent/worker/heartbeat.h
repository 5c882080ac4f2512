#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>

#include "agent/shm/segment.h"

namespace tandem::worker {

// Shows the agent that this process is scheduled, and for which peer it waits, until `stop`. It
// needs a thread of its own, and `awaited_rank` must not block.
void BeatUntilStopped(const shm::Segment& segment,
                      const std::function<std::optional<uint32_t>()>& awaited_rank,
                      const std::stop_token& stop);

}  // namespace tandem::worker
