#include "router/attempt.h"

#include "router/instances/stream_call.h"

namespace tandem::router {
namespace {

using Stub = v1::Instance::Stub;
using LossListener = Listeners<const Loss&>::Entry;

constexpr auto kSendTimeout = std::chrono::seconds(30);
// A backstop. The agent's own timeouts are shorter and say what it waited for, and its Watch tells
// of an agent that has gone.
constexpr auto kReplyTimeout = std::chrono::minutes(45);
// For each operation, once an instance is lost. Cancelling outright would drop what has already
// arrived: the end of a slow client's answer from an agent that has drained, or a failure's cause.
constexpr auto kLastWordsTimeout = std::chrono::milliseconds(100);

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

struct Attempt::DecodeLeg {
  DecodeLeg(Attempt& attempt, Assignment picked)
      : assignment(std::move(picked)),
        call(attempt.queue_, assignment.instance(), &Stub::PrepareAsyncDecode),
        listener(assignment.on_loss(),
                 [&attempt](const Loss& loss) { attempt.OnDecodeLost(loss); }) {}

  Assignment assignment;
  DecodeCall call;
  LossListener listener;
};

struct Attempt::PrefillLeg {
  PrefillLeg(Attempt& attempt, Assignment picked, const v1::PrefillRequest& request)
      : assignment(std::move(picked)),
        call(attempt.queue_, assignment.instance(), &Stub::PrepareAsyncPrefill, request),
        listener(assignment.on_loss(),
                 [&attempt](const Loss& loss) { attempt.OnPrefillLost(loss); }) {}

  Assignment assignment;
  PrefillCall call;
  LossListener listener;
};

Attempt::Attempt(CompletionQueue& queue, InstanceTable& table, Assignment decode,
                 const PrefixKeys& prompt)
    : queue_(queue),
      table_(table),
      prompt_(prompt),
      decode_(std::make_unique<DecodeLeg>(*this, std::move(decode))) {
  queue_.CountRequests(1);
}

Attempt::~Attempt() {
  queue_.CountRequests(-1);
}

Task<Result<v1::PrefillResult>> Attempt::Start(const std::string& model,
                                               v1::PrefillRequest& request,
                                               const Strikes& strikes) {
  v1::PrefillResult result;
  Status status = co_await Reserve(model, request);
  if (status.ok()) {
    status = co_await Prefill(request, strikes, result);
  }
  if (withdrawal_ && (status.ok() || status.error().code == Code::kCancelled)) {
    co_return *withdrawal_;
  }
  if (status.ok() && result.output().finish_reason() == v1::FINISH_REASON_NONE) {
    status = co_await HandOff(request, result);
  }
  if (!status.ok()) {
    co_return status.error();
  }
  co_return result;
}

Task<Result<v1::Output>> Attempt::Next() {
  v1::DecodeEvent event;
  const Status status = co_await decode_->call.Read(event, kReplyTimeout);
  if (!status.ok()) {
    co_return Attribute(status, decode_->assignment).error();
  }
  if (stage_ == Stage::kTransfer) {
    stage_ = Stage::kDecode;
    prefill_.reset();
    prefill_loss_.reset();
    if (!decode_loss_) {
      decode_->call.LimitWaits(Duration::max());
    }
  }
  co_return std::move(*event.mutable_output());
}

void Attempt::Cancel() {
  cancelled_ = true;
  decode_->call.Cancel();
  if (prefill_) {
    prefill_->call.Cancel();
  }
}

void Attempt::Withdraw(const Error& reason) {
  withdrawal_ = reason;
  Cancel();
}

const Instance& Attempt::decode() const {
  return decode_->assignment.instance();
}

Setback Attempt::Locate(Error error) const {
  return {.stage = stage_,
          .error = std::move(error),
          .decode = decode_->assignment.instance().address,
          .prefill = prefill_ ? prefill_->assignment.instance().address : ""};
}

Task<Status> Attempt::Reserve(const std::string& model, v1::PrefillRequest& request) {
  v1::DecodeRequest reserve;
  *reserve.mutable_reserve() = request.caller();
  if (const std::optional<uint32_t> length = ExpectedLength(request)) {
    reserve.set_expected_length(*length);
  }
  reserve.set_model(model);
  const bool resumes = !request.answer_so_far().empty();
  if (resumes) {
    *reserve.mutable_adapters() = request.adapters();
  }
  v1::DecodeEvent reserved;

  Status status = co_await decode_->call.Start(kSendTimeout);
  if (status.ok()) {
    status = co_await decode_->call.Write(reserve, kSendTimeout);
  }
  if (status.ok()) {
    status = co_await decode_->call.Read(reserved, kReplyTimeout);
  }
  request.set_destination(reserved.reserved().destination());
  if (!resumes) {
    *request.mutable_adapters() = reserved.reserved().adapters();
  }
  co_return Attribute(status, decode_->assignment);
}

Task<Status> Attempt::Prefill(const v1::PrefillRequest& request, const Strikes& strikes,
                              v1::PrefillResult& result) {
  if (cancelled_) {
    co_return Error{Code::kCancelled, "the request was cancelled"};
  }
  if (decode_loss_) {
    co_return *decode_loss_;
  }
  stage_ = Stage::kPrefill;
  // Picked only now: the wait for a decode slot may have been long.
  Result<Assignment> picked = table_.PickPrefill(decode(), strikes, prompt_);
  if (!picked.ok()) {
    co_return picked.error();
  }
  prefill_ = std::make_unique<PrefillLeg>(*this, std::move(*picked), request);

  Status status = co_await prefill_->call.Start(kSendTimeout);
  if (status.ok()) {
    status = co_await prefill_->call.Read(result, kReplyTimeout);
  }
  co_return Attribute(status, prefill_->assignment);
}

Task<Status> Attempt::HandOff(const v1::PrefillRequest& request, const v1::PrefillResult& result) {
  stage_ = Stage::kTransfer;
  v1::DecodeRequest step;
  v1::Handoff& handoff = *step.mutable_handoff();
  handoff.set_prefill_address(prefill_->assignment.instance().address);
  handoff.set_ticket(result.ticket());
  if (result.decode_needs_request()) {
    *handoff.mutable_verbatim() = request.verbatim();
  }
  const Status status = co_await decode_->call.Write(step, kSendTimeout);
  co_return Attribute(status, decode_->assignment);
}

void Attempt::OnDecodeLost(const Loss& loss) {
  decode_loss_ = loss.error;
  decode_->call.LimitWaits(kLastWordsTimeout);
  if (prefill_) {
    prefill_->call.LimitWaits(kLastWordsTimeout);
  }
}

void Attempt::OnPrefillLost(const Loss& loss) {
  prefill_loss_ = loss.error;
  prefill_->call.LimitWaits(kLastWordsTimeout);
  // Decode would wait for a silent prefill's KV. It learns by itself of one that has died, and has
  // the KV of one that has drained.
  if (loss.silent) {
    decode_->call.LimitWaits(kLastWordsTimeout);
  }
}

Status Attempt::Attribute(const Status& status, const Assignment& leg) const {
  if (status.ok() || status.error().code == Code::kInvalidArgument ||
      status.error().code == Code::kOutOfRange) {
    return status;
  }
  const std::optional<Error>& loss = decode_loss_ ? decode_loss_ : prefill_loss_;
  if (loss && status.error().code == Code::kDeadlineExceeded) {
    return *loss;
  }
  return status.error().Within(leg.instance().state.instance());
}

}  // namespace tandem::router
