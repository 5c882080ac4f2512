#include "router/revision_counts.h"

#include "common/text.h"

namespace tandem::router {
namespace {

constexpr size_t kMaxLabelBytes = 64;

}  // namespace

void RevisionCounts::Increment(const std::string& revision) {
  prometheus::Counter& counter = family_.Add({{"revision", Abbreviate(revision, kMaxLabelBytes)}});
  counter.Increment();
  series_.remove(&counter);
  series_.push_front(&counter);
  if (series_.size() > kMaxSeries) {
    family_.Remove(series_.back());
    series_.pop_back();
  }
}

}  // namespace tandem::router
