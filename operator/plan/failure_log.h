#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "operator/kube/timestamp.h"
#include "operator/plan/announcement.h"
#include "operator/plan/failure.h"

namespace tandem::plan {

// Status lists this many of the latest failures, and as many older ones that each began a series.
inline constexpr size_t kRecentFailures = 16;

// status.failures, oldest first. It is its own memory: a failure is new if it is not listed and
// no older than the latest that are, so neither a restart nor a full list makes one new twice.
class FailureLog {
 public:
  explicit FailureLog(std::vector<Failure> listed) : entries_(std::move(listed)) {}

  // Adds the failures that are new, with a warning for each, and fills in those that are not.
  std::vector<Announcement> Record(const std::vector<Failure>& sightings);

  // A series is over when its instance is not among `unwell` and has not failed for `window`.
  // Returns when the next will be.
  std::optional<kube::WallTime> EndSeries(const std::set<std::string>& unwell,
                                          std::chrono::seconds window, kube::WallTime now);

  [[nodiscard]] const std::vector<Failure>& entries() const { return entries_; }

 private:
  // The entry for the same failure, or null.
  Failure* Find(const Failure& sighting);
  void Trim();

  std::vector<Failure> entries_;
};

}  // namespace tandem::plan
