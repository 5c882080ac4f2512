#include "agent/executor/rank_body.h"

#include <fcntl.h>

#include <future>
#include <thread>

#include "agent/process/process_tree.h"
#include "agent/shm/link.h"
#include "agent/shm/segment.h"
#include "common/exit_code.h"
#include "common/log.h"

namespace tandem::agent {
namespace {

class ProcessBody final : public RankBody {
 public:
  explicit ProcessBody(ProcessTree process) : process_(std::move(process)) {}

  [[nodiscard]] pid_t pid() const override { return process_.pid(); }
  std::optional<ExitStatus> Poll() override { return process_.Poll(); }
  void AskToStop() override { process_.AskToStop(); }
  bool gone() override { return process_.gone(); }

 private:
  ProcessTree process_;
};

// It ends when its rings are closed. One that is stuck cannot be killed, and goes only with our
// process, so the thread shares nothing with this but its outcome.
class ThreadBody final : public RankBody {
 public:
  explicit ThreadBody(std::shared_future<ExitStatus> exit) : exit_(std::move(exit)) {}

  [[nodiscard]] pid_t pid() const override { return getpid(); }
  std::optional<ExitStatus> Poll() override {
    return gone() ? std::optional(exit_.get()) : std::nullopt;
  }
  void AskToStop() override {}
  bool gone() override { return exit_.wait_for(Duration::zero()) == std::future_status::ready; }

 private:
  std::shared_future<ExitStatus> exit_;
};

int Duplicate(int fd) {
  return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

// A descriptor that could not be duplicated makes the rank fail when it attaches that.
std::unique_ptr<RankBody> StartThread(const RankMain& main, const RankInheritance& inheritance) {
  std::vector<int> links = inheritance.links;
  std::ranges::transform(links, links.begin(), Duplicate);
  std::packaged_task<ExitStatus()> task([main, segment = Duplicate(inheritance.segment), links] {
    const Status status = main(segment, links);
    if (!status.ok()) {
      log::Error("{}", status.error().message);
    }
    return ExitStatus{status.ok() ? kExitOk : kExitFailure};
  });
  auto body = std::make_unique<ThreadBody>(task.get_future());
  std::thread(std::move(task)).detach();
  return body;
}

}  // namespace

Result<std::unique_ptr<RankBody>> StartRankBody(const std::vector<std::string>& command,
                                                const Placement& placement,
                                                const RankInheritance& inheritance) {
  if (placement.in_process) {
    return StartThread(placement.in_process, inheritance);
  }
  ProcessSpec spec{.command = command,
                   .environment = placement.environment,
                   .descriptors = {{STDOUT_FILENO, inheritance.output},
                                   {STDERR_FILENO, inheritance.output},
                                   {shm::kSegmentFd, inheritance.segment}}};
  int next_fd = shm::kFirstLinkFd;
  for (const int link : inheritance.links) {
    spec.descriptors[next_fd++] = link;
  }
  TANDEM_ASSIGN_OR_RETURN(ProcessTree process, ProcessTree::Spawn(spec));
  return {std::make_unique<ProcessBody>(std::move(process))};
}

}  // namespace tandem::agent
