#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "agent/executor/outbox.h"
#include "agent/executor/placement.h"
#include "agent/executor/rank_body.h"
#include "agent/executor/rank_host.h"
#include "agent/executor/rank_log.h"
#include "agent/executor/stillness.h"
#include "agent/shm/segment.h"
#include "proto/pods.pb.h"

namespace tandem::agent {

// A rank, as a rule in a child process, and the agent's end of its channels. Any thread may call
// Send; the rest is for the one that launched it. Nothing blocks.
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

  Status Send(shm::Channel channel, std::string_view request, TimePoint deadline);

  // Tells the listener if the process has ended. Its clocks need this several times a second.
  v1::RankVitals Examine();

  // From now on the listener hears nothing.
  void AskToStop();
  // With all its descendants.
  [[nodiscard]] bool gone() { return body_->gone(); }
  // Once it is gone.
  v1::RankEnding Ending();

 private:
  struct Parcel {
    std::string bytes;
    TimePoint deadline;
  };

  RankProcess(const Options& options, RankListener& listener, shm::Segment segment, UniqueFd output,
              std::unique_ptr<RankBody> body);

  void DescribeWork(v1::RankWork& work);
  void StartThreads();
  void ReadReplies(shm::Channel channel, const std::stop_token& stop);
  void NapIfFarAhead(Duration step_time);
  void ReadFaults(const std::stop_token& stop);
  void ReportBrokenChannel(const Error& error, const std::stop_token& stop);
  void ReportExit(const ExitStatus& exit);
  [[nodiscard]] v1::Fault OwnFault(v1::Fault::Cause cause, std::string_view what) const;

  const uint32_t rank_;
  const RankRange group_;
  RankListener& listener_;
  const shm::Segment segment_;
  // Before the process, so that it is still there for the last words.
  RankLog log_;
  std::unique_ptr<RankBody> body_;
  bool asked_to_stop_ = false;
  // Only if it came unasked.
  std::optional<ExitStatus> exit_;
  std::atomic<uint32_t> steps_sent_ = 0;
  std::atomic<uint32_t> steps_answered_ = 0;
  Stillness heartbeat_;
  Stillness progress_;
  uint64_t resident_bytes_ = 0;
  TimePoint next_memory_check_;
  // Neither map itself changes. A channel's outbox, for requests that do not fit its ring at once,
  // also lets only one thread at a time write that.
  std::map<shm::Channel, shm::Ring> request_rings_;
  std::map<shm::Channel, Outbox<Parcel>> outboxes_;
  std::vector<std::jthread> readers_;
};

}  // namespace tandem::agent
