#pragma once

#include <future>
#include <optional>
#include <utility>

#include "common/clock.h"
#include "common/host_port.h"
#include "operator/api/agent_status.h"

namespace tandem::cli {

struct ProbeResult {
  bool answered = false;
  bool ready = false;
  // Only from a leader.
  std::optional<api::AgentStatus> status;
};

// Asks a process how it is, in the background, so that a frozen one holds nothing else up.
class Prober {
 public:
  enum class Pages { kReadiness, kReadinessAndStatus };

  Prober(HostPort address, Pages pages) : address_(std::move(address)), pages_(pages) {}

  // Never blocks. Returns each result once, and asks again `interval` after it last did.
  std::optional<ProbeResult> Poll(Duration interval);

  // Drops what the process has said or is about to, when another takes its place.
  void Forget();

  // For how long no probe has been answered. Time in which we were suspended does not count.
  [[nodiscard]] Duration silence() const { return silence_; }

 private:
  HostPort address_;
  Pages pages_;
  std::future<ProbeResult> pending_;
  bool is_outdated_ = false;
  TimePoint asked_;
  TimePoint last_result_ = Now();
  Duration silence_{};
};

}  // namespace tandem::cli
