#include "agent/executor/local_executor.h"

#include <csignal>
#include <cstdlib>

namespace tandem::agent {
namespace {

constexpr auto kStopGrace = std::chrono::seconds(3);

std::map<std::string, std::string> RankEnvironment() {
  // After a step, LLVM's OpenMP threads spin for 200 ms, on cores that the other role may need.
  // One millisecond still bridges the gap between two steps.
  if (std::getenv("KMP_BLOCKTIME") == nullptr) {
    return {{"KMP_BLOCKTIME", "1"}};
  }
  return {};
}

}  // namespace

Result<std::unique_ptr<LocalExecutor>> LocalExecutor::Launch(
    const std::vector<std::string>& command) {
  TANDEM_ASSIGN_OR_RETURN(shm::Segment segment, shm::Segment::Create());
  const ProcessSpec spec{.command = command,
                         .environment = RankEnvironment(),
                         .descriptors = {{shm::kSegmentFd, segment.fd()}}};
  TANDEM_ASSIGN_OR_RETURN(ChildProcess process, ChildProcess::Spawn(spec));
  return std::make_unique<LocalExecutor>(std::move(segment), std::move(process));
}

LocalExecutor::LocalExecutor(shm::Segment segment, ChildProcess process)
    : segment_(std::move(segment)),
      process_(std::move(process)),
      execute_(shm::Endpoint::OfAgent(segment_, shm::Channel::kExecute)),
      control_{shm::Endpoint::OfAgent(segment_, shm::Channel::kControl)},
      kv_{shm::Endpoint::OfAgent(segment_, shm::Channel::kKv)} {}

template <typename Reply>
Result<Reply> LocalExecutor::Call(CallChannel& channel,
                                  const google::protobuf::MessageLite& request, Duration timeout) {
  const std::lock_guard lock(channel.mutex);
  const TimePoint deadline = After(timeout);
  Reply reply;
  Status status = channel.endpoint.Send(request, deadline);
  if (status.ok()) {
    status = channel.endpoint.Receive(reply, deadline);
  }
  if (!status.ok()) {
    // A late reply would be taken for the next call's.
    segment_.CloseRings();
    return status.error();
  }
  return reply;
}

Result<v1::ControlReply> LocalExecutor::Control(const v1::ControlRequest& request,
                                                Duration timeout) {
  return Call<v1::ControlReply>(control_, request, timeout);
}

Result<v1::KvReply> LocalExecutor::Kv(const v1::KvRequest& request, Duration timeout) {
  return Call<v1::KvReply>(kv_, request, timeout);
}

Status LocalExecutor::Submit(const v1::Step& step, Duration timeout) {
  return execute_.Send(step, After(timeout));
}

Status LocalExecutor::Collect(v1::StepResult& result, Duration timeout) {
  return execute_.Receive(result, After(timeout));
}

void LocalExecutor::Stop() {
  segment_.CloseRings();
  process_.Stop(SIGTERM, kStopGrace);
}

}  // namespace tandem::agent
