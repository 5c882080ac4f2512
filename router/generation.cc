#include "router/generation.h"

#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "common/log.h"
#include "common/quotation.h"
#include "router/instances/completion_queue.h"

namespace tandem::router {

namespace asio = boost::asio;

Generation::Generation(const Routing& routing, Order order)
    : routing_(routing),
      order_(std::move(order)),
      prompt_keys_(PrefixKeys::Of(order_.model, order_.request.prompt())),
      demand_{.model = order_.model, .verbatim_only = order_.verbatim_only},
      resumption_(routing.resume_timeout),
      verbatim_(order_.verbatim),
      wake_(routing.queue.loop()) {
  *order_.request.mutable_caller() = routing.caller;
}

Task<Result<Generation::Piece>> Generation::Next() {
  while (!cancelled_) {
    std::optional<Result<Piece>> piece;
    if (attempt_) {
      piece = co_await Continue();
    } else {
      Result<Assignment> decode = co_await AwaitDecode();
      if (!decode.ok()) {
        co_return decode.error();
      }
      piece = co_await Begin(std::move(*decode));
    }
    if (piece->ok()) {
      if (Absorb((*piece)->output)) {
        co_return std::move(*piece);
      }
      continue;
    }
    const Status recovered = co_await Recover(piece->error());
    if (!recovered.ok()) {
      co_return recovered.error();
    }
  }
  co_return *cancelled_;
}

void Generation::Cancel(const Error& reason) {
  cancelled_ = reason;
  wake_.cancel();
  if (attempt_) {
    attempt_->Cancel();
  }
}

Task<Result<Generation::Piece>> Generation::Begin(Assignment decode) {
  v1::PrefillRequest& request = order_.request;
  if (const std::string& revision = decode.instance().state.revision();
      revision != request.caller().revision()) {
    request.mutable_caller()->set_revision(revision);
    request.clear_answer_so_far();
    verbatim_.StartOver();
  }
  request.set_suspect(resumption_.suspect());
  v1::PrefillRequest& sent =
      decode.instance().state.verbatim() ? verbatim_.RequestOf(request.caller()) : request;
  base_model_ = decode.instance().state.model();
  attempt_ =
      std::make_unique<Attempt>(routing_.queue, routing_.table, std::move(decode), prompt_keys_);
  const Listeners<>::Entry listener(routing_.table.on_change(), [this] { Reconsider(); });
  Result<v1::PrefillResult> result =
      co_await attempt_->Start(order_.model, sent, resumption_.strikes());
  if (!result.ok()) {
    co_return result.error();
  }
  Piece piece{.output = std::move(*result->mutable_output())};
  if (request.answer_so_far().empty()) {
    piece.prompt_tokens = result->prompt_tokens();
    piece.cached_tokens = result->cached_tokens();
    *request.mutable_adapters() = result->adapters();
  }
  co_return piece;
}

Task<Result<Generation::Piece>> Generation::Continue() {
  Result<v1::Output> output = co_await attempt_->Next();
  if (!output.ok()) {
    co_return output.error();
  }
  // A verbatim answer that is not streamed is computed anew, however far it had come.
  if (output->tokens_size() > 0 || !output->continuation().empty()) {
    resumption_.NoteProgress();
  }
  if (const Status noted = verbatim_.NoteContinuation(*output); !noted.ok()) {
    co_return noted.error();
  }
  Piece piece{.output = std::move(*output)};
  co_return piece;
}

bool Generation::Absorb(const v1::Output& output) {
  if (!output.continuation().empty()) {
    attempt_.reset();
    resumption_.NoteContinuation();
    return false;
  }
  for (const v1::Token& token : output.tokens()) {
    order_.request.add_answer_so_far(token.id());
  }
  verbatim_.NoteOutput(output);
  return output.tokens_size() > 0 || !output.verbatim().empty() ||
         output.finish_reason() != v1::FINISH_REASON_NONE;
}

void Generation::Reconsider() {
  const InstanceTable& table = routing_.table;
  const Instance& decode = attempt_->decode();
  if (attempt_->stage() > Stage::kPrefill || table.IsPaired(decode)) {
    return;
  }
  // A prompt that is being computed is worth keeping, unless its stream would then have nowhere to
  // go at decode's drain deadline.
  if (attempt_->stage() == Stage::kPrefill &&
      (decode.state.ready() || table.CanServe({.model = base_model_, .revision = revision()}))) {
    return;
  }
  if (table.CanServe(CurrentDemand())) {
    const char* change = decode.state.ready() ? "has no prefill left" : "is no longer ready";
    attempt_->Withdraw({Code::kUnavailable, fmt::format("{} {}", decode.state.instance(), change)});
  }
}

bool Generation::Redirect(const Error& refusal) {
  if (refusal.code == Code::kOutOfRange) {
    demand_.max_seq_len_above = attempt_->decode().state.max_seq_len();
    // If only a full one is long enough, the client should hear that it is full.
    demand_.full_revisions.clear();
  } else if (refusal.code == Code::kResourceExhausted && !resumption_.resumed()) {
    demand_.full_revisions.insert(revision());
  } else {
    return false;
  }
  return routing_.table.CanServe(CurrentDemand());
}

Task<Status> Generation::Recover(const Error& error) {
  const Setback setback = attempt_->Locate(error);
  const bool redirected = verbatim_.can_repeat() && Redirect(error);
  attempt_.reset();
  if (cancelled_) {
    co_return *cancelled_;
  }
  if (!verbatim_.can_repeat()) {
    co_return error;
  }
  if (redirected) {
    co_return Status();
  }
  demand_.full_revisions.clear();
  const Result<Duration> pause = resumption_.Judge(setback);
  if (!pause.ok()) {
    co_return pause.error();
  }
  if (error.code != Code::kResourceExhausted) {
    routing_.metrics.resumptions(setback.stage).Increment();
    log::Info("resuming {} {} after {} tokens, lost in {}: {}",
              resumption_.suspect() ? "suspect" : "request", order_.id,
              order_.request.answer_so_far_size(), NameOf(setback.stage),
              WithoutQuotation(error.message));
  }
  if (*pause > Duration::zero()) {
    co_await Wait(*pause);
  }
  co_return Status();
}

Task<Result<Assignment>> Generation::AwaitDecode() {
  while (!cancelled_) {
    Result<Assignment> decode = routing_.table.PickDecode(CurrentDemand(), resumption_.strikes());
    if (decode.ok()) {
      co_return std::move(decode);
    }
    const bool adapter_is_gone =
        decode.error().code == Code::kNotFound && CurrentDemand().model != base_model_;
    if (adapter_is_gone) {
      co_return decode.error();
    }
    const Duration limit = WorthWaiting(decode.error());
    if (limit == Duration::zero()) {
      co_return resumption_.OutOfPatience(decode.error());
    }
    co_await Wait(limit);
  }
  co_return *cancelled_;
}

Demand Generation::CurrentDemand() const {
  if (order_.request.answer_so_far().empty() && !verbatim_.continued()) {
    return demand_;
  }
  Demand same = demand_;
  same.revision = revision();
  // It brings its adapters along, whether or not they still have a name.
  same.model = base_model_;
  return !order_.may_start_over || routing_.table.CanServe(same) ? same : demand_;
}

Duration Generation::WorthWaiting(const Error& obstacle) const {
  if (resumption_.resumed()) {
    return resumption_.patience();
  }
  if (obstacle.code != Code::kUnavailable) {
    return Duration::zero();
  }
  return std::min(resumption_.patience(),
                  TimeUntil(routing_.table.HopeUntil(routing_.resume_timeout)));
}

Task<void> Generation::Wait(Duration limit) {
  const Listeners<>::Entry listener(routing_.table.on_change(), [this] { wake_.cancel(); });
  const TimePoint start = Now();
  boost::system::error_code woken;
  wake_.expires_after(limit);
  co_await wake_.async_wait(asio::redirect_error(asio::use_awaitable, woken));
  resumption_.NoteWait(Now() - start);
}

}  // namespace tandem::router
