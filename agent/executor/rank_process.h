#pragma once

#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "agent/executor/outbox.h"
#include "agent/executor/placement.h"
#include "agent/executor/rank_host.h"
#include "agent/executor/rank_log.h"
#include "agent/shm/segment.h"
#include "common/process.h"

namespace tandem::agent {

// A rank in a child process, and the agent's end of its channels. The thread that launches it must
// last as long as it does, and alone calls Supervise and the two that stop it.
class RankProcess {
 public:
  struct Options {
    uint32_t rank = 0;
    // The ranks that it may blame.
    RankRange group;
    std::vector<std::string> command;
    Placement placement;
    // In the order in which it expects them.
    std::vector<int> link_fds;
  };

  // The listener must outlive this.
  static Result<std::unique_ptr<RankProcess>> Launch(const Options& options,
                                                     RankListener& listener);
  RankProcess(const RankProcess&) = delete;
  RankProcess& operator=(const RankProcess&) = delete;
  ~RankProcess();

  // Any thread may call these three, and none blocks.
  Status Send(shm::Channel channel, std::string_view request, TimePoint deadline);
  [[nodiscard]] pid_t pid() const { return process_.pid(); }
  [[nodiscard]] float load_progress() const { return segment_.load_progress(); }

  // Tells the listener if the process has ended.
  void Supervise();

  // In two parts, so that a pod's ranks share one grace period.
  void AskToStop();
  void KillAt(TimePoint deadline);

 private:
  struct Parcel {
    std::string bytes;
    TimePoint deadline;
  };

  RankProcess(const Options& options, RankListener& listener, shm::Segment segment, UniqueFd output,
              ChildProcess process);

  void StartThreads();
  void ReadReplies(shm::Channel channel, const std::stop_token& stop);
  void ReadFaults(const std::stop_token& stop);
  void ReportBrokenChannel(const Error& error, const std::stop_token& stop);
  void Report(std::string_view what, bool crashed = false);

  const uint32_t rank_;
  const RankRange group_;
  RankListener& listener_;
  const shm::Segment segment_;
  // Before the process, so that it is still there for the last words.
  RankLog log_;
  ChildProcess process_;
  bool exit_reported_ = false;
  // For requests that do not fit their ring at once. The map itself does not change.
  std::map<shm::Channel, Outbox<Parcel>> outboxes_;
  std::vector<std::jthread> readers_;
};

}  // namespace tandem::agent
