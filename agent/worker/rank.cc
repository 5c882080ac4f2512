#include "agent/worker/rank.h"

#include <fmt/core.h>

#include <array>
#include <atomic>
#include <future>
#include <mutex>
#include <thread>

#include "agent/exchange/fan_in.h"
#include "agent/shm/link.h"
#include "agent/worker/channels.h"
#include "agent/worker/heartbeat.h"
#include "agent/worker/prompt_encoder.h"
#include "agent/worker/step_runner.h"
#include "agent/worker/warm_up_exchange.h"
#include "common/text.h"

namespace tandem::worker {
namespace {

using v1::RankReply;
using v1::RankRequest;

constexpr size_t kMaxDeviceFaultBytes = 2000;

// A root has a link to each other rank of its group, and those have one to it.
Result<std::vector<shm::Link>> AttachLinks(uint32_t place, uint32_t group_size) {
  std::vector<shm::Link> links;
  const int count = place == 0 ? static_cast<int>(group_size) - 1 : 1;
  for (int index = 0; index < count; ++index) {
    TANDEM_ASSIGN_OR_RETURN(shm::Link link, shm::Link::Attach(UniqueFd(shm::kFirstLinkFd + index)));
    links.push_back(std::move(link));
  }
  return links;
}

class Rank {
 public:
  Rank(const shm::Segment& segment, const BackendLoader& load_backend)
      : segment_(segment), load_backend_(load_backend), channels_(segment) {}

  Status Serve() {
    const std::jthread heartbeat([this](const std::stop_token& stop) {
      BeatUntilStopped(
          segment_, [this] { return AwaitedRank(); }, stop);
    });
    const auto serve = [this](shm::Channel channel) {
      Status status = channels_.Serve(channel, [&](const RankRequest& request, RankReply& reply) {
        return Handle(channel, request, reply);
      });
      // Otherwise a step could wait out its timeout for peers that are leaving too.
      Interrupt();
      return status;
    };
    std::array threads = {std::async(std::launch::async, serve, shm::Channel::kExecute),
                          std::async(std::launch::async, serve, shm::Channel::kKv),
                          std::async(std::launch::async, serve, shm::Channel::kRecovery)};
    // On this thread, because the helpers end with the thread that started them.
    TANDEM_RETURN_IF_ERROR(serve(shm::Channel::kControl));
    for (std::future<Status>& thread : threads) {
      TANDEM_RETURN_IF_ERROR(thread.get());
    }
    return {};
  }

 private:
  enum class Stage { kEmpty, kLoading, kLoaded, kLinked };

  Status Handle(shm::Channel channel, const RankRequest& request, RankReply& reply) {
    if (shm::ChannelOf(request) != channel) {
      return Error{Code::kInternal, "the request does not belong on its channel"};
    }
    Status status = Dispatch(request, reply);
    if (!status.ok()) {
      TANDEM_RETURN_IF_ERROR(CheckDevice());
    }
    return status;
  }

  Status Dispatch(const RankRequest& request, RankReply& reply) {
    switch (request.method_case()) {
      case RankRequest::kStep:
        return ReportingLoss(RunStep(request.step(), *reply.mutable_step()));
      case RankRequest::kLoadModel:
        return Load(request.load_model(), *reply.mutable_load_model());
      case RankRequest::kLinkPeers:
        reply.mutable_link_peers();
        return ReportingLoss(LinkPeers());
      case RankRequest::kTokenize:
        return Tokenize(request.tokenize(), *reply.mutable_tokenize());
      case RankRequest::kReadKv: {
        TANDEM_ASSIGN_OR_RETURN(*reply.mutable_read_kv(), buffers_.Read(request.read_kv()));
        return {};
      }
      case RankRequest::kWriteKv:
        reply.mutable_write_kv();
        return buffers_.Write(request.write_kv());
      case RankRequest::kInterrupt:
        *reply.mutable_interrupt() = Interrupt();
        return {};
      case RankRequest::METHOD_NOT_SET:
        break;
    }
    return Error{Code::kInternal, "this rank does not know the request's method"};
  }

  Status Expect(Stage stage, std::string_view method) const {
    if (stage_ != stage) {
      return Error{Code::kFailedPrecondition, fmt::format("{} came out of turn", method)};
    }
    return {};
  }

  Status Load(const v1::LoadModel& settings, v1::ModelShare& share) {
    TANDEM_RETURN_IF_ERROR(Expect(Stage::kEmpty, "load_model"));
    const shm::RankIdentity identity = segment_.identity();
    const uint32_t group_size = std::max(1U, settings.tp());
    const uint32_t place = identity.rank % group_size;
    TANDEM_ASSIGN_OR_RETURN(std::vector<shm::Link> links, AttachLinks(place, group_size));
    const auto note_progress = [this] { segment_.NoteProgress(); };
    const exchange::FanIn::Options options{
        .first_rank = identity.rank - place,
        .index = place,
        .size = group_size,
        .timeout = std::chrono::seconds(settings.exchange_timeout_seconds()),
        .note_progress = note_progress};
    exchange_.emplace(options, std::move(links));
    backend_exchange_.emplace(*exchange_);
    stage_ = Stage::kLoading;

    const RankContext context{
        .exchange = *backend_exchange_,
        .threads = identity.threads,
        .report = [this](float fraction) { segment_.set_load_progress(fraction); },
        .note_progress = note_progress,
        .report_device_fault = [this](std::string_view message) { ReportDeviceFault(message); }};
    TANDEM_ASSIGN_OR_RETURN(backend_, load_backend_(settings, context));
    if (settings.tokenizes() && place == 0) {
      encoder_.emplace(backend_->vocabulary(), settings.max_seq_len());
      TANDEM_RETURN_IF_ERROR(encoder_->Start());
    }
    runner_.emplace(*backend_, *exchange_, buffers_, settings);
    model_path_ = settings.path();
    share = backend_->share();
    stage_ = Stage::kLoaded;
    return {};
  }

  Status LinkPeers() {
    TANDEM_RETURN_IF_ERROR(Expect(Stage::kLoaded, "link_peers"));
    exchange_->BeginStep(0);
    std::array<float, 1> greeting = {1};
    TANDEM_RETURN_IF_ERROR(exchange_->Sum({.name = "greeting", .values = greeting}));
    if (const Status status = backend_->WarmUp(); !status.ok()) {
      if (backend_exchange_->group_failed()) {
        return Error{Code::kAborted, status.error().message};
      }
      exchange_->FailStep(status.error());
      return status.error().Within("cannot load the model " + model_path_);
    }
    backend_exchange_->EndWarmUp();
    stage_ = Stage::kLinked;
    return {};
  }

  Status RunStep(const v1::Step& step, v1::StepResult& result) {
    TANDEM_RETURN_IF_ERROR(Expect(Stage::kLinked, "step"));
    TANDEM_RETURN_IF_ERROR(CheckExchange());
    segment_.SetStep(step.number());
    runner_->Run(step, result);
    segment_.SetStep(0);
    TANDEM_RETURN_IF_ERROR(CheckDevice());
    return CheckExchange();
  }

  // Once the exchange has ended, every sequence fails through no fault of its own. The whole step
  // fails instead, so that no client is given those failures.
  Status CheckExchange() const {
    if (exchange_->ended()) {
      return Error{Code::kUnavailable, "the exchange has been shut down"};
    }
    return {};
  }

  // The fault is in its ring before any reply or peer can show its effects.
  void ReportDeviceFault(std::string_view message) {
    const std::lock_guard lock(device_mutex_);
    if (device_fault_) {
      return;
    }
    device_fault_ = Abbreviate(message, kMaxDeviceFaultBytes);
    v1::Fault fault;
    fault.set_cause(v1::Fault::CAUSE_DEVICE);
    fault.set_message(*device_fault_);
    fault.set_step(segment_.vitals().step);
    channels_.Report(fault);
    // To the peers this is a loss, where FailStep would make them fail the step's sequences.
    exchange_->Shutdown();
  }

  Status CheckDevice() {
    const std::lock_guard lock(device_mutex_);
    if (device_fault_) {
      return Error{Code::kUnavailable, *device_fault_};
    }
    return {};
  }

  [[nodiscard]] std::optional<uint32_t> AwaitedRank() const {
    return stage_ == Stage::kEmpty ? std::nullopt : exchange_->position().awaited_rank;
  }

  Status Tokenize(const v1::Prompt& prompt, v1::TokenIds& result) {
    if (!encoder_) {
      return Error{Code::kFailedPrecondition, "this rank has loaded no tokenizer"};
    }
    TANDEM_ASSIGN_OR_RETURN(const std::vector<int32_t> tokens, encoder_->Encode(prompt));
    result.mutable_ids()->Add(tokens.begin(), tokens.end());
    return {};
  }

  v1::Position Interrupt() {
    v1::Position result;
    if (stage_ == Stage::kEmpty) {
      return result;
    }
    const exchange::FanIn::Position position = exchange_->position();
    result.set_step(position.step);
    if (position.awaited_rank) {
      result.set_awaited_rank(*position.awaited_rank);
    }
    exchange_->Shutdown();
    return result;
  }

  // A lost peer ends more than this request, so it also goes on the error channel.
  Status ReportingLoss(const Status& status) {
    const auto loss = stage_ == Stage::kEmpty ? std::nullopt : exchange_->loss();
    if (!loss) {
      return status;
    }
    v1::Fault fault;
    fault.mutable_ranks()->Add(loss->ranks.begin(), loss->ranks.end());
    fault.set_message(ToValidUtf8(loss->message));
    channels_.Report(fault);
    return Error{Code::kUnavailable, loss->message};
  }

  const shm::Segment& segment_;
  const BackendLoader& load_backend_;
  Channels channels_;
  KvBuffers buffers_;
  std::mutex device_mutex_;
  std::optional<std::string> device_fault_;

  // The control thread makes the rest, and advances the stage to show it to the others: the
  // exchange from kLoading on, and the runner, which the execute thread takes over, at kLinked.
  std::atomic<Stage> stage_ = Stage::kEmpty;
  std::optional<exchange::FanIn> exchange_;
  std::optional<WarmUpExchange> backend_exchange_;
  std::unique_ptr<Backend> backend_;
  std::optional<PromptEncoder> encoder_;
  std::optional<StepRunner> runner_;
  std::string model_path_;
};

}  // namespace

Status ServeRank(const BackendLoader& load_backend) {
  TANDEM_ASSIGN_OR_RETURN(const shm::Segment segment,
                          shm::Segment::Attach(UniqueFd(shm::kSegmentFd)));
  return Rank(segment, load_backend).Serve();
}

}  // namespace tandem::worker
