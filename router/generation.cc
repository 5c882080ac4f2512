#include "router/generation.h"

#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "common/log.h"
#include "router/instances/completion_queue.h"

namespace tandem::router {

namespace asio = boost::asio;

Generation::Generation(const Routing& routing, Order order)
    : routing_(routing),
      order_(std::move(order)),
      resumption_(routing.resume_timeout),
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
      for (const v1::Token& token : (*piece)->output.tokens()) {
        order_.request.add_answer_so_far(token.id());
      }
      co_return std::move(*piece);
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
  }
  request.set_suspect(resumption_.suspect());
  attempt_ = std::make_unique<Attempt>(routing_.queue, routing_.table, std::move(decode));
  Result<v1::PrefillResult> result = co_await attempt_->Start(request, resumption_.strikes());
  if (!result.ok()) {
    co_return result.error();
  }
  Piece piece{.output = std::move(*result->mutable_output())};
  if (request.answer_so_far().empty()) {
    piece.prompt_tokens = result->prompt_tokens();
  }
  co_return piece;
}

Task<Result<Generation::Piece>> Generation::Continue() {
  Result<v1::Output> output = co_await attempt_->Next();
  if (!output.ok()) {
    co_return output.error();
  }
  resumption_.NoteProgress();
  Piece piece{.output = std::move(*output)};
  co_return piece;
}

Task<Status> Generation::Recover(const Error& error) {
  const Setback setback = attempt_->Locate(error);
  attempt_.reset();
  if (cancelled_) {
    co_return *cancelled_;
  }
  const Result<Duration> pause = resumption_.Judge(setback);
  if (!pause.ok()) {
    co_return pause.error();
  }
  if (error.code != Code::kResourceExhausted) {
    routing_.metrics.resumptions(setback.stage).Increment();
    log::Info("resuming {} {} after {} tokens, lost in {}: {}",
              resumption_.suspect() ? "suspect" : "request", order_.id,
              order_.request.answer_so_far_size(), NameOf(setback.stage), error.message);
  }
  if (*pause > Duration::zero()) {
    co_await Wait(*pause);
  }
  co_return Status();
}

Task<Result<Assignment>> Generation::AwaitDecode() {
  while (!cancelled_) {
    Result<Assignment> decode = PickDecode();
    if (decode.ok()) {
      co_return std::move(decode);
    }
    const Duration limit = WorthWaiting(decode.error());
    if (limit == Duration::zero()) {
      co_return resumption_.OutOfPatience(decode.error());
    }
    co_await Wait(limit);
  }
  co_return *cancelled_;
}

Result<Assignment> Generation::PickDecode() {
  InstanceTable& table = routing_.table;
  const Strikes& strikes = resumption_.strikes();
  if (!order_.request.answer_so_far().empty()) {
    Result<Assignment> same =
        table.PickDecode(order_.model, order_.request.caller().revision(), strikes);
    if (same.ok() || !order_.may_start_over) {
      return same;
    }
  }
  return table.PickDecode(order_.model, std::nullopt, strikes);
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
