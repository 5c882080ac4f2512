#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "agent/executor/executor.h"
#include "agent/shm/endpoint.h"
#include "agent/shm/segment.h"
#include "common/process.h"

namespace tandem::agent {

// A rank in a child process, driven over shared memory.
class LocalExecutor final : public Executor {
 public:
  // The thread that calls this must last as long as the rank, and alone calls PollExit and Stop.
  static Result<std::unique_ptr<LocalExecutor>> Launch(const std::vector<std::string>& command);

  LocalExecutor(shm::Segment segment, ChildProcess process);

  Result<v1::ControlReply> Control(const v1::ControlRequest& request, Duration timeout) override;
  Result<v1::KvReply> Kv(const v1::KvRequest& request, Duration timeout) override;
  Status Submit(const v1::Step& step, Duration timeout) override;
  Status Collect(v1::StepResult& result, Duration timeout) override;

  [[nodiscard]] pid_t pid() const { return process_.pid(); }
  [[nodiscard]] float load_progress() const { return segment_.load_progress(); }

  std::optional<ExitStatus> PollExit() { return process_.Poll(); }

  // Fails every call, waiting or yet to come, and ends the rank.
  void Stop();

 private:
  // The lock pairs each request with its reply. Its holder always has a deadline.
  struct CallChannel {
    shm::Endpoint endpoint;
    std::mutex mutex;
  };

  template <typename Reply>
  Result<Reply> Call(CallChannel& channel, const google::protobuf::MessageLite& request,
                     Duration timeout);

  shm::Segment segment_;
  ChildProcess process_;
  shm::Endpoint execute_;
  CallChannel control_;
  CallChannel kv_;
};

}  // namespace tandem::agent
