#include "agent/worker/rank.h"

#include <future>

#include "agent/shm/endpoint.h"
#include "agent/worker/cpu_count.h"
#include "agent/worker/prompt_encoder.h"
#include "agent/worker/step_runner.h"

namespace tandem::worker {
namespace {

// Being idle is no fault, so this wait is simply renewed. The kernel ends us if the agent dies.
constexpr auto kIdleWait = std::chrono::minutes(1);
constexpr auto kReplyTimeout = std::chrono::minutes(1);

Status AwaitRequest(shm::Endpoint& endpoint, google::protobuf::MessageLite& request) {
  while (true) {
    Status status = endpoint.Receive(request, After(kIdleWait));
    if (status.ok() || status.error().code != Code::kDeadlineExceeded) {
      return status;
    }
  }
}

// Answers requests until the channel fails, and then closes the others, which ends their threads.
template <typename Request, typename Reply>
Status ServeChannel(const shm::Segment& segment, shm::Channel channel,
                    const std::function<void(const Request&, Reply&)>& answer) {
  auto endpoint = shm::Endpoint::OfRank(segment, channel);
  Request request;
  Reply reply;
  Status status = AwaitRequest(endpoint, request);
  while (status.ok()) {
    reply.Clear();
    answer(request, reply);
    status = endpoint.Send(reply, After(kReplyTimeout));
    if (status.ok()) {
      status = AwaitRequest(endpoint, request);
    }
  }
  segment.CloseRings();
  const bool closed_by_peer = status.error().code == Code::kUnavailable;
  return closed_by_peer ? Status() : status;
}

// A group of one, whose every sum is its own term.
class Alone final : public exchange::Exchange {
 public:
  [[nodiscard]] uint32_t index() const override { return 0; }
  [[nodiscard]] uint32_t size() const override { return 1; }
  void BeginStep(uint64_t /*step*/) override {}
  Status Sum(const exchange::Tensor& /*tensor*/) override { return {}; }
  void FailStep(const Error& /*reason*/) override {}
};

class Rank {
 public:
  Rank(const shm::Segment& segment, const BackendLoader& load_backend)
      : segment_(segment), load_backend_(load_backend) {}

  Status Serve() {
    const auto answer = [this](const v1::ControlRequest& request, v1::ControlReply& reply) {
      const Status status = request.has_load_model() ? Load(request.load_model())
                                                     : Tokenize(request.tokenize(), reply);
      if (!status.ok()) {
        *reply.mutable_failure() = shm::ToFailure(status.error());
      }
    };
    TANDEM_RETURN_IF_ERROR(ServeChannel<v1::ControlRequest, v1::ControlReply>(
        segment_, shm::Channel::kControl, answer));
    for (std::future<Status>& thread : threads_) {
      TANDEM_RETURN_IF_ERROR(thread.get());
    }
    return {};
  }

 private:
  Status Load(const v1::LoadModel& settings) {
    if (backend_) {
      return Error{Code::kFailedPrecondition, "a model is already loaded"};
    }
    const auto report = [this](float fraction) { segment_.set_load_progress(fraction); };
    const uint32_t threads = settings.threads() > 0 ? settings.threads() : UsableCpuCount();
    TANDEM_ASSIGN_OR_RETURN(backend_, load_backend_(settings, {exchange_, threads, report}));
    if (const Status status = backend_->WarmUp(); !status.ok()) {
      return status.error().Within("cannot load the model " + settings.path());
    }
    settings_ = settings;
    if (settings.tokenizes()) {
      encoder_.emplace(backend_->vocabulary(), settings.max_seq_len());
      TANDEM_RETURN_IF_ERROR(encoder_->Start());
    }
    threads_.push_back(std::async(std::launch::async, [this] { return ServeSteps(); }));
    threads_.push_back(std::async(std::launch::async, [this] { return ServeKv(); }));
    return {};
  }

  Status Tokenize(const v1::Prompt& prompt, v1::ControlReply& reply) {
    if (!encoder_) {
      return Error{Code::kFailedPrecondition, "this rank has loaded no tokenizer"};
    }
    TANDEM_ASSIGN_OR_RETURN(const std::vector<int32_t> tokens, encoder_->Encode(prompt));
    reply.mutable_tokens()->mutable_ids()->Add(tokens.begin(), tokens.end());
    return {};
  }

  Status ServeSteps() {
    StepRunner runner(*backend_, exchange_, buffers_, settings_);
    return ServeChannel<v1::Step, v1::StepResult>(
        segment_, shm::Channel::kExecute,
        [&](const v1::Step& step, v1::StepResult& result) { runner.Run(step, result); });
  }

  Status ServeKv() {
    return ServeChannel<v1::KvRequest, v1::KvReply>(
        segment_, shm::Channel::kKv,
        [&](const v1::KvRequest& request, v1::KvReply& reply) { reply = buffers_.Serve(request); });
  }

  const shm::Segment& segment_;
  const BackendLoader& load_backend_;
  // Set once, by the control thread, before the other two start.
  v1::LoadModel settings_;
  Alone exchange_;
  std::unique_ptr<Backend> backend_;
  std::optional<PromptEncoder> encoder_;
  KvBuffers buffers_;
  // Last, so that they are joined before what they use is destroyed.
  std::vector<std::future<Status>> threads_;
};

}  // namespace

Status ServeRank(const shm::Segment& segment, const BackendLoader& load_backend) {
  return Rank(segment, load_backend).Serve();
}

}  // namespace tandem::worker
