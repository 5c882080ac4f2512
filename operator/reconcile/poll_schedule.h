#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "common/clock.h"

namespace tandem::reconcile {

// Says which leader to ask next, so that the API server's load is bounded and leaders that do not
// answer hold up no others. Leaders go by their pod's UID. Not thread-safe.
class PollSchedule {
 public:
  // How many requests the caller has under way at most.
  static constexpr int kMaxRequests = 8;
  static constexpr int kMaxRequestsPerNode = 2;
  static constexpr Duration kInterval = std::chrono::seconds(3);
  // For an instance that lacks ranks.
  static constexpr Duration kShortInterval = std::chrono::seconds(1);
  // With more leaders than this allows, both intervals grow.
  static constexpr int kUsualRequestsPerSecond = 50;

  enum class Outcome { kCalm, kTroubled, kNoAnswer };

  // Adds the leader if it is new. It is due now, or as soon as a request under way has ended.
  void AskSoon(const std::string& uid, const std::string& node, TimePoint now);
  void Remove(const std::string& uid);

  // The leader that has been due longest, of those that may be asked. Finish ends its turn.
  std::optional<std::string> TryTake(TimePoint now);
  void Finish(const std::string& uid, Outcome outcome, TimePoint now);

  // When TryTake will next give one, if nothing else is called.
  [[nodiscard]] std::optional<TimePoint> NextDue() const;

 private:
  struct Leader {
    std::string node;
    // Nothing while it is being asked, unless it is to be asked again.
    std::optional<TimePoint> due;
    // It did not answer last time, and so will probably take the whole timeout.
    bool silent = false;
  };
  using Leaders = std::map<std::string, Leader>;

  [[nodiscard]] bool MayAsk(const std::string& uid, const Leader& leader) const;
  [[nodiscard]] const Leaders::value_type* Next() const;

  Leaders leaders_;
  // As they were when taken. They may have been removed since.
  Leaders being_asked_;
};

}  // namespace tandem::reconcile
