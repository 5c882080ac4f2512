#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/console.h"
#include "common/process.h"
#include "common/scratch_folder.h"
#include "common/signals.h"
#include "common/unique_fd.h"
#include "operator/api/types.h"
#include "operator/cli/local/child_log.h"

namespace tandem::cli {

// Why `tandem up` ends.
struct Ending {
  int exit_code = 0;
  // Empty if there is nothing to add to what a child has printed.
  std::string message;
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

// How a server ended.
struct Death {
  ExitStatus status;
  // What it wrote to its termination log, if anything.
  std::string cause;
  std::vector<std::string> last_lines;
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

  // A name may be used again once the death of its last server has been taken.
  Result<pid_t> StartServer(const Launch& launch);
  void Signal(const std::string& name, int number) const;

  // For the start, where the end of any server ends all. Calls `done` a few times a second. `what`
  // completes "waited N s for".
  Interruption WaitFor(const std::string& what, Duration timeout,
                       const std::function<bool()>& done);

  // Waits for a moment, or until a child ends. Only a signal interrupts it.
  Interruption Tick();
  // Tells once how a server ended, from the first Tick after that.
  std::optional<Death> TakeDeath(const std::string& name);

 private:
  struct Server {
    ChildProcess process;
    UniqueFd output;
    ChildLog log;
    // Set once the last of its output has been read.
    std::optional<ExitStatus> exit;
  };

  [[nodiscard]] Result<ChildProcess> Spawn(const Launch& launch, int output_fd) const;
  [[nodiscard]] std::string TerminationLog(const std::string& name) const;
  [[nodiscard]] std::string CauseOfDeath(const std::string& name) const;
  void ReadOutput(Server& server);
  void ReapEndedOrphans() const;
  Interruption EndIfAnyDied();

  const StopSignals& signals_;
  const ScratchFolder& scratch_;
  Console& console_;
  bool show_logs_;
  std::map<std::string, Server> servers_;
};

}  // namespace tandem::cli
