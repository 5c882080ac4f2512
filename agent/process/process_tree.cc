#include "agent/process/process_tree.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <system_error>

#include "agent/process/each_child.h"
#include "agent/process/lifeline.h"
#include "common/files.h"

namespace tandem::agent {
namespace {

using keeper::Report;

// An exec takes this long only if the program's file system hangs.
constexpr auto kStartTimeout = std::chrono::seconds(30);
// A process stuck in a driver can outlast SIGKILL.
constexpr auto kKillTimeout = std::chrono::seconds(5);

ProcessSpec KeeperSpec(ProcessSpec spec, int lifeline) {
  const int highest = spec.descriptors.empty() ? 0 : spec.descriptors.rbegin()->first;
  const int target = std::max(highest, STDERR_FILENO) + 1;
  spec.descriptors[target] = lifeline;
  spec.command.insert(spec.command.begin(),
                      {SiblingProgram(keeper::kProgramName), std::to_string(target)});
  return spec;
}

// Makes the kernel send us SIGCHLD when the socket has a message or its peer has closed.
bool RaiseSigchldOnNews(int socket) {
  return fcntl(socket, F_SETOWN, getpid()) == 0 && fcntl(socket, F_SETSIG, SIGCHLD) == 0 &&
         fcntl(socket, F_SETFL, O_ASYNC | O_NONBLOCK) == 0;
}

}  // namespace

Result<ProcessTree> ProcessTree::Spawn(const ProcessSpec& spec) {
  if (spec.command.empty()) {
    return Error{Code::kInvalidArgument, "cannot start an empty command"};
  }
  const std::string context = fmt::format("cannot start {}", spec.command[0]);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return ErrnoError(context);
  }
  UniqueFd lifeline(ends[0]);
  UniqueFd keepers_end(ends[1]);
  if (!RaiseSigchldOnNews(lifeline.get())) {
    return ErrnoError(context);
  }
  Result<ChildProcess> keeper = ChildProcess::Spawn(KeeperSpec(spec, keepers_end.get()));
  if (!keeper.ok()) {
    return keeper.error().Within(context);
  }
  keepers_end.Reset();
  ProcessTree tree(std::move(*keeper), std::move(lifeline));
  if (const Status started = tree.AwaitStart(); !started.ok()) {
    return started.error().Within(context);
  }
  return tree;
}

Status ProcessTree::AwaitStart() {
  if (!WaitForFd(lifeline_.get(), POLLIN, After(kStartTimeout))) {
    return Error{Code::kDeadlineExceeded,
                 fmt::format("it did not begin to run within {} s", kStartTimeout.count())};
  }
  Report report;
  const bool received = read(lifeline_.get(), &report, sizeof report) == sizeof report;
  if (received && report.kind == Report::Kind::kStarted) {
    pid_ = report.number;
    return {};
  }
  if (received && report.kind == Report::Kind::kRefused) {
    return Error{Code::kFailedPrecondition, std::generic_category().message(report.number)};
  }
  return Error{Code::kInternal, fmt::format("{} ended first", keeper::kProgramName)};
}

ProcessTree& ProcessTree::operator=(ProcessTree&& other) noexcept {
  std::swap(keeper_, other.keeper_);
  std::swap(lifeline_, other.lifeline_);
  std::swap(pid_, other.pid_);
  std::swap(exit_, other.exit_);
  return *this;
}

ProcessTree::~ProcessTree() {
  lifeline_.Reset();
  keeper_.Stop(SIGCONT, kKillTimeout);
}

std::optional<ExitStatus> ProcessTree::Poll() {
  while (lifeline_.valid()) {
    Report report;
    const ssize_t count = read(lifeline_.get(), &report, sizeof report);
    if (count < 0 && errno == EAGAIN) {
      break;
    }
    if (count != sizeof report) {
      lifeline_.Reset();
      // Both keepers were killed, and with them the program.
      report = {Report::Kind::kKilled, SIGKILL};
    }
    if (!exit_) {
      exit_ = report.kind == Report::Kind::kExited ? ExitStatus{report.number, 0}
                                                   : ExitStatus{128 + report.number, report.number};
    }
  }
  return exit_;
}

void ProcessTree::AskToStop() {
  if (lifeline_.valid()) {
    shutdown(lifeline_.get(), SHUT_WR);
  }
}

bool ProcessTree::gone() {
  Poll();
  return !lifeline_.valid() && keeper_.Poll().has_value();
}

void ReapOrphans() {
  siginfo_t first_dead{};
  if (waitid(P_ALL, 0, &first_dead, WEXITED | WNOHANG | WNOWAIT) != 0 || first_dead.si_pid == 0) {
    return;
  }
  // If that one has an owner, waitid will show no other until the owner has reaped it.
  keeper::ForEachChild([](pid_t child) {
    if (!ChildProcess::IsOwned(child)) {
      waitpid(child, nullptr, WNOHANG);
    }
  });
}

}  // namespace tandem::agent
