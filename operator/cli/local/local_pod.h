#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "operator/cli/local/failure_log.h"
#include "operator/cli/local/local_secrets.h"
#include "operator/cli/local/prober.h"
#include "operator/cli/local/supervisor.h"
#include "operator/cli/status/report.h"

namespace tandem::cli {

// For steps that take under a second on an idle machine.
inline constexpr auto kStepTimeout = std::chrono::seconds(60);

// In the scratch folder.
inline constexpr const char* kPodInfoFolder = "pod-info";

// What all the parts of a run share. It outlives them.
struct RunContext {
  const api::PDDeployment& deployment;
  const ScratchFolder& scratch;
  Console& console;
  Supervisor& supervisor;
  FailureLog& failures;
  const LocalSecrets& secrets;
};

// An agent or the router, kept running on the same ports as a kubelet keeps a container.
class LocalPod {
 public:
  LocalPod(std::string name, const RunContext& context)
      : name_(std::move(name)), context_(context) {}

  // Starts it for the first time, and waits until it listens. Port 0 picks a free one.
  Interruption Start(Launch launch, std::uint16_t port, Prober::Pages pages);

  // Returns a leader's status when a new one has come. Never blocks.
  std::optional<api::AgentStatus> Probe();

  // Kills the process if it is frozen, and starts another when that is due. Returns how the last
  // one failed, if it just has; the reason and the ranks are left to the caller. Never blocks.
  std::optional<api::AgentFailure> Supervise();

  // Drains and ends the process, with SIGKILL if need be. No other starts until Renew.
  void Terminate();
  // Starts a terminated pod with a clean record.
  void Renew();

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const HostPort& address() const { return address_; }
  [[nodiscard]] bool ready() const { return ready_; }
  [[nodiscard]] bool terminated() const { return phase_ == Phase::kTerminated; }
  [[nodiscard]] bool has_process() const { return pid_ != 0; }
  // Whether it has died more than maxRestarts times, and has not been ready since the last.
  [[nodiscard]] bool IsCrashLooping() const;

  [[nodiscard]] PodReport Report() const;

 private:
  enum class Phase { kNew, kStarting, kListening, kBackingOff, kTerminating, kTerminated };

  Status Spawn();
  // Whether the process listens. If so, its ports are ours from now on.
  bool FindPorts();
  std::optional<api::AgentFailure> NoteDeath(const Death& death);
  void BackOff();
  [[nodiscard]] std::string PortFile() const;

  std::string name_;
  const RunContext& context_;
  Launch launch_;
  HostPort address_;
  HostPort probes_;
  std::optional<Prober> prober_;

  Phase phase_ = Phase::kNew;
  // When to start it, while backing off; when to kill it, while terminating.
  TimePoint due_;
  TimePoint started_;
  pid_t pid_ = 0;
  bool ready_ = false;
  bool killed_as_frozen_ = false;
  // How the last process ended, until the next is ready.
  std::string problem_;
  int restarts_ = 0;
  int early_ends_ = 0;
  // Failures since a process last lived through the restart window. A bad model is not one.
  int crashes_ = 0;
};

}  // namespace tandem::cli
