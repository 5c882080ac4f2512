#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/result.h"

namespace tandem {

struct ProcessSpec {
  // The program, searched on our own PATH, and its arguments. No shell is involved.
  std::vector<std::string> command;
  // Set on top of our own environment.
  std::map<std::string, std::string> environment;
  // Descriptor in the child -> ours. Besides these it gets only stdin, stdout and stderr.
  std::map<int, int> descriptors;
};

struct ExitStatus {
  // 128 + the signal, if one ended the process.
  int code = 0;
  int signal = 0;

  // "exited with status 1" or "was killed by SIGSEGV".
  [[nodiscard]] std::string Describe() const;
};

// Owns a child and its process group: destroying it kills and reaps the child. For one thread at a
// time.
class ChildProcess {
 public:
  // The kernel kills the child when the calling *thread* ends, so call this from one that lasts.
  // The child leads a new process group, so a Ctrl-C in the terminal reaches only us.
  static Result<ChildProcess> Spawn(const ProcessSpec& spec);

  ChildProcess(ChildProcess&& other) noexcept;
  ChildProcess& operator=(ChildProcess&& other) noexcept;
  ~ChildProcess();

  // Whether some ChildProcess has yet to reap this child. Any thread may ask.
  static bool IsOwned(pid_t pid);

  [[nodiscard]] pid_t pid() const { return pid_; }

  // Does nothing once the child has been reaped.
  void Signal(int number) const;

  // How it ended, or nothing if it is still running at the deadline. When it has ended, the rest
  // of its group is killed.
  std::optional<ExitStatus> WaitUntil(TimePoint deadline);
  std::optional<ExitStatus> Poll() { return WaitUntil(Now()); }

  // Sends `number`, and SIGKILL after `grace`.
  void Stop(int number, Duration grace);

 private:
  explicit ChildProcess(pid_t pid) : pid_(pid) {}

  [[nodiscard]] bool running() const { return pid_ > 0 && !exit_; }

  pid_t pid_ = 0;
  std::optional<ExitStatus> exit_;
};

}  // namespace tandem
