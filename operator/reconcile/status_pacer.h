#pragma once

#include <chrono>
#include <map>
#include <mutex>

#include "common/clock.h"
#include "operator/kube/object.h"

namespace tandem::reconcile {

// Keeps a deployment's status writes apart, however fast its ranks flap. Thread-safe.
class StatusPacer {
 public:
  static constexpr Duration kShortestGap = std::chrono::seconds(1);

  // How long until the next write may be made.
  Duration Wait(const kube::ObjectKey& deployment) {
    const std::lock_guard lock(mutex_);
    const auto found = next_write_.find(deployment);
    return found == next_write_.end() ? Duration::zero() : TimeUntil(found->second);
  }

  void NoteWrite(const kube::ObjectKey& deployment) {
    const std::lock_guard lock(mutex_);
    next_write_[deployment] = After(kShortestGap);
  }

  void Forget(const kube::ObjectKey& deployment) {
    const std::lock_guard lock(mutex_);
    next_write_.erase(deployment);
  }

 private:
  std::mutex mutex_;
  std::map<kube::ObjectKey, TimePoint> next_write_;
};

}  // namespace tandem::reconcile
