#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <stop_token>
#include <string>
#include <variant>

#include "common/clock.h"
#include "operator/kube/client.h"

namespace tandem::runtime {

struct Election {
  kube::ObjectKey lease;
  // No other process may have the same, now or later.
  std::string identity;
  // How long the others wait after the last renewal. This and the ratios below are client-go's.
  std::chrono::seconds duration{15};

  // How long after a renewal the leader may act. The rest of the lease is for requests still on
  // their way, and for clocks that run at different speeds.
  [[nodiscard]] Duration term() const { return Duration(duration) * 2 / 3; }
  [[nodiscard]] Duration renew_interval() const { return term() / 5; }
  // One request that hangs must not use up the term.
  [[nodiscard]] Duration request_timeout() const { return term() / 2; }
};

struct LeaseRecord {
  // Empty if there is no Lease.
  kube::ObjectMeta meta;
  std::string holder;
  Duration duration{};
  int64_t transitions = 0;
};

// Competes for a Lease, and leads at most once. It goes by its own clock alone, never by the times
// in the Lease. Nothing fences a request that is already on its way, so writes still need their
// preconditions. One thread drives it; any may call informed() and leading().
class Elector {
 public:
  // `client` should give up on a call after election.request_timeout().
  Elector(kube::Client& client, Election election, std::function<TimePoint()> now = Now);

  // Whether it has ever had an answer about the Lease.
  [[nodiscard]] bool informed() const { return informed_; }

  // Turns false with the clock, also while the driving thread is frozen or waits for the server.
  [[nodiscard]] bool leading() const { return now_() < term_end_.load(); }

  // Makes one attempt to get or keep the Lease, and says how long to wait before the next.
  Duration Step();

  // Steps until it has won, or until `stop`. Returns whether it has won.
  bool Campaign(const std::stop_token& stop);

  // Steps until `stop`, or fails with how the Lease was lost.
  Status Hold(const std::stop_token& stop);

  // Lets another take over at once, so all work must have ended. Does nothing unless it has won.
  Status Release();

 private:
  struct Standby {
    LeaseRecord seen;
    // When `seen` will have gone unchanged for as long as its holder asked.
    TimePoint free_at;
  };
  struct Leading {
    LeaseRecord held;
    std::string last_failure;
  };
  struct Retired {
    Status cause;
  };
  using State = std::variant<Standby, Leading, Retired>;

  State Advance(Standby state);
  State Advance(Leading state);
  static State Advance(Retired state) { return state; }

  void Observe(const LeaseRecord& record, Standby& state);
  State Retire(Status cause);

  Result<LeaseRecord> Read();
  // Writes our name over `record`, unless the Lease has changed, and begins a new term.
  Result<LeaseRecord> Claim(const LeaseRecord& record);
  static LeaseRecord RecordOf(const nlohmann::json& lease);

  kube::Client& client_;
  const Election election_;
  const std::function<TimePoint()> now_;

  State state_ = Standby{.free_at = TimePoint::min()};
  std::atomic<bool> informed_ = false;
  // In the past unless the state is Leading.
  std::atomic<TimePoint> term_end_ = TimePoint::min();
};

}  // namespace tandem::runtime
