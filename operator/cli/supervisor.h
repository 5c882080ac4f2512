#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/process.h"
#include "common/signals.h"
#include "common/unique_fd.h"
#include "operator/api/types.h"
#include "operator/cli/child_log.h"
#include "operator/cli/console.h"
#include "operator/cli/scratch_folder.h"

namespace tandem::cli {

// Why `tandem up` ends.
struct Ending {
  int exit_code = 0;
  // Empty if there is nothing to add to what a child has printed.
  std::string message;
  // Whether a signal asked for it.
  bool requested = false;
};

// Nothing means carry on.
using Interruption = std::optional<Ending>;

struct Launch {
  // Such as "decode-0".
  std::string name;
  // One of Tandem's, all of which take --termination-log.
  std::string program;
  std::vector<std::string> arguments;
  std::vector<api::EnvVar> env;
};

// The signals that stop `tandem up`. Make this before anything that needs cleaning up.
class StopSignals {
 public:
  StopSignals();

  [[nodiscard]] Interruption WaitUntil(TimePoint deadline) const;

 private:
  // As under nohup. It comes first because the waiter resets the signal's handling.
  bool ignores_hangup_;
  SignalWaiter waiter_;
};

// Owns the processes of `tandem up`. Once it is destroyed, they and their descendants are gone.
class Supervisor {
 public:
  Supervisor(const StopSignals& signals, const ScratchFolder& scratch, Console& console,
             bool show_logs);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  // Runs a program to its end, with its output on our standard error.
  Interruption RunStep(const Launch& launch);

  // Starts a program whose end, for any reason, interrupts the waits below.
  Result<pid_t> StartServer(const Launch& launch);

  // Calls `done` a few times a second. `what` completes "waited N s for".
  Interruption WaitFor(const std::string& what, Duration timeout,
                       const std::function<bool()>& done);
  Ending WaitForEnding();

 private:
  struct Server {
    std::string name;
    ChildProcess process;
    UniqueFd output;
    ChildLog log;
  };

  [[nodiscard]] Result<ChildProcess> Spawn(const Launch& launch, int output_fd) const;
  [[nodiscard]] std::string TerminationLog(const std::string& name) const;
  [[nodiscard]] std::string CauseOfDeath(const std::string& name) const;
  void ReadOutput(Server& server);
  Interruption Pause();

  const StopSignals& signals_;
  const ScratchFolder& scratch_;
  Console& console_;
  bool show_logs_;
  std::vector<Server> servers_;
};

}  // namespace tandem::cli
