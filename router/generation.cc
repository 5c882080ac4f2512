#include "router/generation.h"

#include "router/instances/stream_call.h"

namespace tandem::router {
namespace {

using Stub = v1::Instance::Stub;

constexpr auto kSendTimeout = std::chrono::seconds(30);
// A backstop. The agent's own timeouts are shorter and say what it waited for, and pings find an
// agent that has gone.
constexpr auto kReplyTimeout = std::chrono::minutes(45);
// An instance may leave between being picked and being used, as in any rollout. Only a request that
// has not reached prefill is tried again, so one that kills a rank cannot go on to the next.
constexpr int kMaxPairingAttempts = 3;

// Names the instance in an error that is not the request's own fault.
Status Attribute(const Status& status, const Instance& instance) {
  if (status.ok() || status.error().code == Code::kInvalidArgument ||
      status.error().code == Code::kOutOfRange) {
    return status;
  }
  return status.error().Within(instance.state.instance());
}

Error ClientGone() {
  return {Code::kCancelled, "the client has gone"};
}

// A token is at least a byte. The allowances are for what a tokenizer and a chat template add.
std::optional<uint32_t> ExpectedLength(const v1::PrefillRequest& request) {
  constexpr uint64_t kTokensAroundText = 2;
  constexpr uint64_t kTokensAroundMessage = 8;
  constexpr uint64_t kTokensAroundChat = 64;
  if (!request.has_max_tokens()) {
    return std::nullopt;
  }
  const v1::Prompt& prompt = request.prompt();
  uint64_t length = request.max_tokens();
  length += prompt.tokens().ids_size();
  length += prompt.has_text() ? prompt.text().size() + kTokensAroundText : 0;
  length += prompt.has_chat() ? kTokensAroundChat : 0;
  for (const v1::ChatMessage& message : prompt.chat().messages()) {
    length += message.ByteSizeLong() + kTokensAroundMessage;
  }
  return std::min<uint64_t>(length, std::numeric_limits<uint32_t>::max());
}

}  // namespace

struct Generation::DecodeLeg {
  DecodeLeg(CompletionQueue& queue, Assignment picked)
      : assignment(std::move(picked)),
        call(queue, assignment.instance(), &Stub::PrepareAsyncDecode) {}

  Assignment assignment;
  DecodeCall call;
};

struct Generation::PrefillLeg {
  PrefillLeg(CompletionQueue& queue, Assignment picked, const v1::PrefillRequest& request)
      : assignment(std::move(picked)),
        call(queue, assignment.instance(), &Stub::PrepareAsyncPrefill, request) {}

  Assignment assignment;
  PrefillCall call;
};

Generation::Generation(CompletionQueue& queue, InstanceTable& table, const v1::Caller& caller)
    : queue_(queue), table_(table), caller_(caller) {}

Generation::~Generation() = default;

Task<Result<v1::PrefillResult>> Generation::Start(const std::string& model,
                                                  v1::PrefillRequest request) {
  v1::PrefillResult result;
  Status status;
  for (int attempt = 0; attempt < kMaxPairingAttempts; ++attempt) {
    status = co_await Pair(model, request);
    if (status.ok() || status.error().code != Code::kUnavailable) {
      break;
    }
  }
  if (status.ok()) {
    status = co_await prefill_->call.Read(result, kReplyTimeout);
    status = Attribute(status, prefill_->assignment.instance());
  }
  if (status.ok() && result.output().finish_reason() == v1::FINISH_REASON_NONE) {
    status = co_await HandOff(result.ticket());
  }
  if (!status.ok()) {
    co_return status.error();
  }
  co_return result;
}

Task<Result<v1::Output>> Generation::Next() {
  v1::DecodeEvent event;
  const Status status = co_await decode_->call.Read(event, kReplyTimeout);
  prefill_.reset();
  if (!status.ok()) {
    co_return Attribute(status, decode_->assignment.instance()).error();
  }
  co_return std::move(*event.mutable_output());
}

void Generation::Cancel() {
  cancelled_ = true;
  if (decode_) {
    decode_->call.Cancel();
  }
  if (prefill_) {
    prefill_->call.Cancel();
  }
}

Task<Status> Generation::Pair(const std::string& model, v1::PrefillRequest& request) {
  prefill_.reset();
  decode_.reset();
  Status status = co_await Reserve(model, ExpectedLength(request));
  if (status.ok()) {
    status = co_await OpenPrefill(request);
  }
  co_return status;
}

Task<Status> Generation::Reserve(const std::string& model,
                                 std::optional<uint32_t> expected_length) {
  if (cancelled_) {
    co_return ClientGone();
  }
  Result<Assignment> picked = table_.PickDecode(model);
  if (!picked.ok()) {
    co_return picked.error();
  }
  decode_ = std::make_unique<DecodeLeg>(queue_, std::move(*picked));
  const Instance& instance = decode_->assignment.instance();
  caller_.set_revision(instance.state.revision());
  v1::DecodeRequest request;
  *request.mutable_reserve() = caller_;
  if (expected_length) {
    request.set_expected_length(*expected_length);
  }
  v1::DecodeEvent reserved;

  Status status = co_await decode_->call.Start(kSendTimeout);
  if (status.ok()) {
    status = co_await decode_->call.Write(request, kSendTimeout);
  }
  if (status.ok()) {
    status = co_await decode_->call.Read(reserved, kReplyTimeout);
  }
  co_return Attribute(status, instance);
}

Task<Status> Generation::OpenPrefill(v1::PrefillRequest& request) {
  if (cancelled_) {
    co_return ClientGone();
  }
  // Picked only now: the wait for a decode slot may have been long.
  Result<Assignment> picked = table_.PickPrefill(caller_.revision());
  if (!picked.ok()) {
    co_return picked.error();
  }
  *request.mutable_caller() = caller_;
  prefill_ = std::make_unique<PrefillLeg>(queue_, std::move(*picked), request);

  const Status status = co_await prefill_->call.Start(kSendTimeout);
  co_return Attribute(status, prefill_->assignment.instance());
}

Task<Status> Generation::HandOff(const std::string& ticket) {
  v1::DecodeRequest request;
  request.mutable_handoff()->set_prefill_address(prefill_->assignment.instance().address);
  request.mutable_handoff()->set_ticket(ticket);
  const Status status = co_await decode_->call.Write(request, kSendTimeout);
  co_return Attribute(status, decode_->assignment.instance());
}

}  // namespace tandem::router
