#pragma once

#include <prometheus/counter.h>
#include <prometheus/family.h>

#include <list>
#include <string>

namespace tandem::router {

// A counter for each of the revisions that were counted last. A router outlives any number of
// rollouts, so the series of the others are dropped. For the event loop's thread only.
class RevisionCounts {
 public:
  static constexpr size_t kMaxSeries = 8;

  // The family must outlive this.
  explicit RevisionCounts(prometheus::Family<prometheus::Counter>& family) : family_(family) {}

  void Increment(const std::string& revision);

 private:
  prometheus::Family<prometheus::Counter>& family_;
  // The latest first.
  std::list<prometheus::Counter*> series_;
};

}  // namespace tandem::router
