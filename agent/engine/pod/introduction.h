#pragma once

#include <mutex>

#include "agent/engine/pod/local_pod.h"

namespace tandem::agent {

// Asks a pod for its devices until it has told them, or never will.
class Introduction {
 public:
  // True the one time that it completes `registration`. For the supervising thread.
  [[nodiscard]] bool Advance(LocalPod& pod, v1::Registration& registration) {
    if (over_) {
      return false;
    }
    const Status status = pod.Introduce(registration);
    over_ = status.ok() || status.error().code != Code::kUnavailable;
    const std::lock_guard lock(mutex_);
    status_ = status;
    return status.ok();
  }

  // Adds what stands in the way, if anything does. Any thread may call it.
  void Explain(EngineHealth& health) const {
    const std::lock_guard lock(mutex_);
    if (status_.ok()) {
      return;
    }
    if (status_.error().code == Code::kUnavailable) {
      health.waiting_for = {status_.error().message};
    } else {
      health.fatal = {EngineFailure::Cause::kDevices, status_.error().message};
    }
  }

 private:
  bool over_ = false;
  mutable std::mutex mutex_;
  Status status_;
};

}  // namespace tandem::agent
