#pragma once

#include <sys/types.h>

#include <optional>

#include "common/process.h"
#include "common/result.h"
#include "common/unique_fd.h"

namespace tandem::agent {

// Owns a program and all its descendants, even those that leave its session or lose their parent.
// They are killed when the program ends, when this is destroyed, and when our process dies in any
// way. tandem-keeper does that, and must be in our program's folder or on PATH.
//
// Our process gets a SIGCHLD whenever Poll or gone has news. For one thread at a time, except pid.
class ProcessTree {
 public:
  // Returns once the program runs. It is searched on the PATH that it gets, and leads a new process
  // group. The calling thread need not last.
  static Result<ProcessTree> Spawn(const ProcessSpec& spec);

  ProcessTree(ProcessTree&& other) noexcept = default;
  ProcessTree& operator=(ProcessTree&& other) noexcept;
  // Kills what is left, and waits a few seconds at most for it to go.
  ~ProcessTree();

  // The program's own. It is for people: once the program has ended, another process may get it.
  [[nodiscard]] pid_t pid() const { return pid_; }

  // None of the rest blocks.

  // How the program ended, as soon as it has. Descendants may still be dying.
  std::optional<ExitStatus> Poll();

  // The program gets SIGTERM and SIGCONT, and SIGKILL 3 s after the first call.
  void AskToStop();

  // Whether the program and all its descendants have ended and been reaped. Poll then has a value.
  bool gone();

 private:
  ProcessTree(ChildProcess keeper, UniqueFd lifeline)
      : keeper_(std::move(keeper)), lifeline_(std::move(lifeline)) {}

  Status AwaitStart();

  ChildProcess keeper_;
  // Closed once the keepers have closed their end.
  UniqueFd lifeline_;
  pid_t pid_ = 0;
  std::optional<ExitStatus> exit_;
};

// Reaps the dead children that no ProcessTree or ChildProcess owns, which PID 1 inherits from
// anyone in its namespace. It kills nothing, and never blocks.
void ReapOrphans();

}  // namespace tandem::agent
