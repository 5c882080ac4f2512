#include "agent/worker/rank.h"

#include <fmt/core.h>
#include <malloc.h>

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
#include "common/log.h"
#include "common/text.h"

namespace tandem::worker {
namespace {

using v1::RankReply;
using v1::RankRequest;

constexpr size_t kMaxDeviceFaultBytes = 2000;

// A root has a link to each other rank of its group, and those have one to it.
Result<std::vector<shm::Link>> AttachLinks(uint32_t place, uint32_t group_size,
                                           const std::vector<int>& given) {
  std::vector<shm::Link> links;
  const int count = place == 0 ? static_cast<int>(group_size) - 1 : 1;
  for (int index = 0; index < count; ++index) {
    const int fd = given.empty() ? shm::kFirstLinkFd + index : given.at(index);
    TANDEM_ASSIGN_OR_RETURN(shm::Link link, shm::Link::Attach(UniqueFd(fd)));
    links.push_back(std::move(link));
  }
  return links;
}

// Returns the level before.
Result<std::string> SetLogLevel(const std::string& name) {
  const std::optional<log::Level> level = log::ParseLevel(name);
  if (!level) {
    return Error{Code::kInvalidArgument, "there is no such log level"};
  }
  return std::string(log::NameOf(log::SetLevel(*level)));
}

// All that a reload replaces. Each member may refer to those before it.
struct Model {
  std::string path;
  std::optional<WarmUpExchange> exchange;
  std::unique_ptr<Backend> backend;
  std::optional<PromptEncoder> encoder;
  std::optional<AdapterShelf> adapters;
  std::optional<StepRunner> runner;
};

class Rank {
 public:
  Rank(const shm::Segment& segment, std::vector<int> link_fds, const BackendLoader& load_backend)
      : segment_(segment),
        link_fds_(std::move(link_fds)),
        load_backend_(load_backend),
        channels_(segment) {}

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
  enum class Stage { kEmpty, kUnloaded, kLoading, kLoaded, kLinked };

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
        return ReportingLoss(LinkPeers(request.link_peers().step()));
      case RankRequest::kTokenize:
        return Tokenize(request.tokenize(), *reply.mutable_tokenize());
      case RankRequest::kReadKv:
        return ReadKv(request.read_kv(), *reply.mutable_read_kv());
      case RankRequest::kWriteKv:
        reply.mutable_write_kv();
        return WriteKv(request.write_kv());
      case RankRequest::kUnloadModel:
        reply.mutable_unload_model();
        return Unload(request.unload_model());
      case RankRequest::kLoadAdapter:
        TANDEM_RETURN_IF_ERROR(Expect(Stage::kLinked, "load_adapter"));
        *reply.mutable_load_adapter() = model_->adapters->Load(request.load_adapter());
        return {};
      case RankRequest::kSetLogLevel: {
        TANDEM_ASSIGN_OR_RETURN(*reply.mutable_set_log_level(),
                                SetLogLevel(request.set_log_level().level()));
        return {};
      }
      case RankRequest::kRecord:
        *reply.mutable_record() = recorder_.Restart(request.record().max_spans());
        return {};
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

  Status JoinGroup(const v1::LoadModel& settings) {
    const uint32_t rank = segment_.identity().rank;
    const uint32_t group_size = std::max(1U, settings.tp());
    const uint32_t place = rank % group_size;
    TANDEM_ASSIGN_OR_RETURN(std::vector<shm::Link> links,
                            AttachLinks(place, group_size, link_fds_));
    const exchange::FanIn::Options options{
        .first_rank = rank - place,
        .index = place,
        .size = group_size,
        .timeout = std::chrono::seconds(settings.exchange_timeout_seconds()),
        .note_progress = [this] { segment_.NoteProgress(); },
        .note_wait = std::bind_front(&Rank::NoteWait, this)};
    exchange_.emplace(options, std::move(links));
    stage_ = Stage::kUnloaded;
    return {};
  }

  Status Load(const v1::LoadModel& settings, v1::ModelShare& share) {
    if (stage_ == Stage::kEmpty) {
      TANDEM_RETURN_IF_ERROR(JoinGroup(settings));
    }
    TANDEM_RETURN_IF_ERROR(Expect(Stage::kUnloaded, "load_model"));
    stage_ = Stage::kLoading;
    if (!settings.log_level().empty()) {
      TANDEM_RETURN_IF_ERROR(SetLogLevel(settings.log_level()));
    }
    model_ = std::make_unique<Model>();
    Model& model = *model_;
    model.path = settings.path();
    const RankContext context{
        .exchange = model.exchange.emplace(*exchange_),
        .threads = segment_.identity().threads,
        .report = [this](float fraction) { segment_.set_load_progress(fraction); },
        .note_progress = [this] { segment_.NoteProgress(); },
        .report_device_fault = [this](std::string_view message) { ReportDeviceFault(message); }};
    TANDEM_ASSIGN_OR_RETURN(model.backend, load_backend_(settings, context));
    if (settings.tokenizes() && exchange_->index() == 0) {
      model.encoder.emplace(model.backend->vocabulary(), settings.max_seq_len());
      TANDEM_RETURN_IF_ERROR(model.encoder->Start());
    }
    model.adapters.emplace(*model.backend);
    model.runner.emplace(
        StepRunner::Parts{*model.backend, *exchange_, buffers_, *model.adapters, recorder_},
        settings);
    share = model.backend->share();
    stage_ = Stage::kLoaded;
    return {};
  }

  Status Unload(const v1::UnloadModel& request) {
    TANDEM_RETURN_IF_ERROR(Expect(Stage::kLinked, "unload_model"));
    if (request.only_check()) {
      return model_->backend->CheckCanReload();
    }
    stage_ = Stage::kUnloaded;
    model_.reset();
    buffers_.Clear();
    segment_.set_load_progress(0);
    // Otherwise the allocator keeps whatever lay between blocks that are still in use.
    malloc_trim(0);
    return {};
  }

  Status LinkPeers(uint64_t step) {
    TANDEM_RETURN_IF_ERROR(Expect(Stage::kLoaded, "link_peers"));
    exchange_->BeginStep(step);
    std::array<float, 1> greeting = {1};
    TANDEM_RETURN_IF_ERROR(exchange_->Sum({.name = "greeting", .values = greeting}));
    if (const Status status = model_->backend->WarmUp(); !status.ok()) {
      if (model_->exchange->group_failed()) {
        return Error{Code::kAborted, status.error().message};
      }
      exchange_->FailStep(status.error());
      return status.error().Within("cannot load the model " + model_->path);
    }
    model_->exchange->EndWarmUp();
    stage_ = Stage::kLinked;
    return {};
  }

  Status RunStep(const v1::Step& step, v1::StepResult& result) {
    TANDEM_RETURN_IF_ERROR(Expect(Stage::kLinked, "step"));
    TANDEM_RETURN_IF_ERROR(CheckExchange());
    segment_.SetStep(step.number());
    wait_in_step_ = {};
    model_->runner->Run(step, result);
    shm::Work work = model_->runner->LastWork();
    work.step_time = std::chrono::nanoseconds(result.nanoseconds());
    work.wait_time = wait_in_step_;
    segment_.AddWork(work);
    segment_.SetStep(0);
    TANDEM_RETURN_IF_ERROR(CheckDevice());
    return CheckExchange();
  }

  void NoteWait(uint32_t peer, TimePoint start) {
    wait_in_step_ += Now() - start;
    recorder_.Note(v1::Span::KIND_WAIT, start, peer);
  }

  Status ReadKv(const v1::ReadKv& read, std::string& bytes) {
    const TimePoint start = Now();
    TANDEM_ASSIGN_OR_RETURN(bytes, buffers_.Read(read));
    recorder_.Note(v1::Span::KIND_KV_READ, start, read.sequence(), bytes.size());
    return {};
  }

  Status WriteKv(const v1::WriteKv& write) {
    const TimePoint start = Now();
    TANDEM_RETURN_IF_ERROR(buffers_.Write(write));
    recorder_.Note(v1::Span::KIND_KV_WRITE, start, write.sequence(), write.data().size());
    return {};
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
    if (!model_ || !model_->encoder) {
      return Error{Code::kFailedPrecondition, "this rank has loaded no tokenizer"};
    }
    TANDEM_ASSIGN_OR_RETURN(const std::vector<int32_t> tokens, model_->encoder->Encode(prompt));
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
  const std::vector<int> link_fds_;
  const BackendLoader& load_backend_;
  Channels channels_;
  KvBuffers buffers_;
  Recorder recorder_;
  std::mutex device_mutex_;
  std::optional<std::string> device_fault_;

  // The control thread makes the rest, and advances the stage to show it to the others: the
  // exchange after kEmpty, and the runner, which the execute thread takes over, at kLinked.
  std::atomic<Stage> stage_ = Stage::kEmpty;
  std::optional<exchange::FanIn> exchange_;
  std::unique_ptr<Model> model_;
  // For the thread that uses the exchange.
  Duration wait_in_step_{};
};

}  // namespace

Status ServeRank(const BackendLoader& load_backend, const RankDescriptors& descriptors) {
  TANDEM_ASSIGN_OR_RETURN(const shm::Segment segment,
                          shm::Segment::Attach(UniqueFd(descriptors.segment)));
  return Rank(segment, descriptors.links, load_backend).Serve();
}

}  // namespace tandem::worker
