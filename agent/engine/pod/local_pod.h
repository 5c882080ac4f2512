#pragma once

#include <vector>

#include "agent/executor/pod_host.h"
#include "agent/health/health.h"

namespace tandem::agent {

class Relays;

// This pod's ranks, on a leader as on a follower. It keeps them as the last orders say, and decides
// nothing. Introduce, Supervise and Stop are for one thread.
class LocalPod : public PodHost {
 public:
  // Adds the pod's devices to what its leader is told. kUnavailable says what it still waits for,
  // and any other error is final.
  virtual Status Introduce(v1::Registration& registration) = 0;

  // Launches and stops what the orders ask, and tells the listener the news.
  virtual void Supervise() = 0;
  // Stops all, and waits until they are gone.
  virtual void Stop() = 0;

  // As of the last Supervise. Only a leader knows which rank is to blame.
  [[nodiscard]] virtual std::vector<RankHealth> Describe() const = 0;

  // Null if the ranks reach those of other pods by themselves.
  virtual Relays* relays() = 0;
};

// How a pod keeps what it describes.

inline void ShowStopped(RankHealth& health) {
  health.state = RankState::kStopped;
  health.pid = 0;
}

inline void ShowRunning(const v1::RankVitals& vitals, uint64_t epoch, RankState state,
                        RankHealth& health) {
  health.restarts += health.epoch != 0 && health.epoch != epoch ? 1 : 0;
  health.epoch = epoch;
  health.state = state;
  health.pid = vitals.pid();
  health.load_progress = vitals.load_progress();
}

}  // namespace tandem::agent
