#include "agent/worker/heartbeat.h"

#include "common/sleep.h"

namespace tandem::worker {
namespace {

// Five beats fit the shortest hang timeout.
constexpr auto kBeatInterval = std::chrono::milliseconds(200);

}  // namespace

void BeatUntilStopped(const shm::Segment& segment,
                      const std::function<std::optional<uint32_t>()>& awaited_rank,
                      const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    segment.Beat(awaited_rank());
    Sleep(kBeatInterval, stop);
  }
}

}  // namespace tandem::worker
