#include "router/front_door.h"

#include <fmt/core.h>

#include <charconv>
#include <ctime>

#include "common/hash.h"
#include "common/log.h"
#include "common/quotation.h"
#include "router/openai/answer.h"

namespace tandem::router {
namespace {

constexpr std::string_view kChatPath = "/v1/chat/completions";
constexpr std::string_view kCompletionPath = "/v1/completions";
constexpr std::string_view kModelsPath = "/v1/models";
constexpr std::string_view kModelPrefix = "/v1/models/";
constexpr size_t kAnswerIdBytes = 12;

http::Response Json(std::string body) {
  return {.content_type = "application/json", .body = std::move(body)};
}

http::Response WrongMethod(const http::Request& request, const char* allowed) {
  const ApiError error{.status = 405,
                       .message = fmt::format("{} takes {}", request.path, allowed),
                       .code = "method_not_allowed"};
  http::Response response = error.ToResponse();
  response.headers.emplace_back("Allow", allowed);
  return response;
}

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    unsigned char byte = 0;
    const bool escaped = text.size() >= 3 && text[0] == '%' &&
                         std::from_chars(&text[1], &text[1] + 2, byte, 16).ptr == &text[1] + 2;
    decoded += escaped ? static_cast<char>(byte) : text[0];
    text.remove_prefix(escaped ? 3 : 1);
  }
  return decoded;
}

// Takes the prompt, which may be large, out of `request`. The order refers to `body`.
Generation::Order TakeOrder(CompletionRequest& request, std::string_view body,
                            const std::string& id) {
  Generation::Order order{.id = id,
                          .model = request.model,
                          .verbatim = {.chat = request.endpoint == Endpoint::kChat,
                                       .stream = request.stream,
                                       .body = body},
                          .verbatim_only = request.prompt.form_case() == v1::Prompt::FORM_NOT_SET,
                          .may_start_over = !request.stream};
  order.request.mutable_prompt()->Swap(&request.prompt);
  *order.request.mutable_sampling() = request.sampling;
  if (request.max_tokens) {
    order.request.set_max_tokens(*request.max_tokens);
  }
  return order;
}

Error ShuttingDown() {
  return {Code::kUnavailable, "the router is shutting down, and its time to drain has run out"};
}

}  // namespace

FrontDoor::FrontDoor(Routing routing)
    : routing_(std::move(routing)), started_(std::time(nullptr)) {}

void FrontDoor::Close() {
  closed_ = true;
  on_close_.Notify();
}

Task<void> FrontDoor::Handle(http::Exchange& exchange) {
  const http::Request& request = exchange.request();
  if (request.method == "POST" && request.path == kChatPath) {
    return Complete(exchange, Endpoint::kChat);
  }
  if (request.method == "POST" && request.path == kCompletionPath) {
    return Complete(exchange, Endpoint::kCompletion);
  }
  return exchange.Respond(AnswerOtherRoute(request));
}

http::Response FrontDoor::AnswerOtherRoute(const http::Request& request) const {
  if (request.path == kChatPath || request.path == kCompletionPath) {
    return WrongMethod(request, "POST");
  }
  if (request.path != kModelsPath && !request.path.starts_with(kModelPrefix)) {
    const std::string message = fmt::format("there is no route {}; the routes are {}, {} and {}",
                                            request.path, kChatPath, kCompletionPath, kModelsPath);
    return ApiError{.status = 404, .message = message, .code = "unknown_url"}.ToResponse();
  }
  if (request.method != "GET" && request.method != "HEAD") {
    return WrongMethod(request, "GET");
  }
  if (request.path.size() <= kModelPrefix.size()) {
    return Json(FormatModelList(routing_.table.Models(), started_));
  }
  const std::string model = PercentDecoded(request.path.substr(kModelPrefix.size()));
  const Status known = routing_.table.CheckModel(model);
  return known.ok() ? Json(FormatModel(model, started_))
                    : ApiError::From(known.error()).ToResponse();
}

Task<void> FrontDoor::Complete(http::Exchange& exchange, Endpoint endpoint) {
  const std::string& body = exchange.request().body;
  auto parsed = ParseRequest(endpoint, body, RandomNumber());
  if (std::holds_alternative<ApiError>(parsed) && routing_.table.KnowsVerbatimEngine()) {
    parsed = ParseEnvelope(endpoint, body);
  }
  if (const auto* mistake = std::get_if<ApiError>(&parsed)) {
    routing_.metrics.refused.Increment();
    co_await exchange.Respond(mistake->ToResponse());
    co_return;
  }

  auto& request = std::get<CompletionRequest>(parsed);
  bool streaming = false;
  Status status;
  {
    const std::string id = RandomHex(kAnswerIdBytes);
    Generation generation(routing_, TakeOrder(request, body, id));
    exchange.OnDisconnect([&generation] {
      generation.Cancel({Code::kCancelled, "the client has gone"});
    });
    const Listeners<>::Entry listener(on_close_,
                                      [&generation] { generation.Cancel(ShuttingDown()); });
    if (closed_) {
      generation.Cancel(ShuttingDown());
    }
    status = co_await Relay(exchange, request, id, generation, streaming);
    exchange.OnDisconnect(nullptr);
  }
  if (status.ok()) {
    routing_.metrics.completed.Increment();
    co_return;
  }
  if (exchange.disconnected()) {
    routing_.metrics.abandoned.Increment();
    co_return;
  }

  const ApiError error = ApiError::From(status.error());
  if (error.status < 500) {
    routing_.metrics.refused.Increment();
  } else {
    routing_.metrics.failed.Increment();
  }
  if (error.status >= 500 || status.error().code == Code::kAborted) {
    log::Warn("a request failed: {}", WithoutQuotation(error.message));
  }
  if (streaming) {
    co_await exchange.Write(FormatEvent(error.ToJson()));
    co_await exchange.EndStream();
  } else {
    co_await exchange.Respond(error.ToResponse());
  }
}

Task<Status> FrontDoor::Relay(http::Exchange& exchange, const CompletionRequest& request,
                              const std::string& id, Generation& generation, bool& streaming) {
  // At first, the request's arrival.
  TimePoint last_piece = Now();
  // It outlasts the attempts, and with it half characters, half stop strings and the counts.
  std::optional<Answer> answer;
  std::string unsent;
  for (bool is_first = true;; is_first = false) {
    Result<Generation::Piece> piece = co_await generation.Next();
    if (!piece.ok()) {
      co_return piece.error();
    }
    const TimePoint now = Now();
    const double gap = ToSeconds(now - std::exchange(last_piece, now));
    if (is_first) {
      routing_.metrics.first_token_seconds.Observe(gap);
    } else if (request.stream) {
      routing_.metrics.NoteTokenGap(gap, piece->output.tokens_size());
    }
    bool finished = piece->output.finish_reason() != v1::FINISH_REASON_NONE;
    if (piece->output.tokens().empty()) {
      unsent = std::move(*piece->output.mutable_verbatim());
    } else {
      if (piece->prompt_tokens) {
        const AnswerHeader header{id, std::time(nullptr), *piece->prompt_tokens,
                                  piece->cached_tokens};
        answer.emplace(request, header);
      }
      unsent = answer->Add(piece->output);
      finished = answer->finished();
    }
    if (finished) {
      break;
    }
    // The header goes out with the first token, even if that is only part of a character.
    if (request.stream && (!streaming || !unsent.empty())) {
      streaming = true;
      co_await exchange.Write(std::move(unsent));
    }
  }
  routing_.metrics.completed_by_revision->Increment(generation.revision());
  // After a stop string decode is still running, and the client may be slow to take the rest.
  generation.Cancel({Code::kCancelled, "the answer is complete"});
  if (request.stream) {
    co_await exchange.Write(std::move(unsent));
    co_await exchange.EndStream();
  } else {
    co_await exchange.Respond(Json(std::move(unsent)));
  }
  co_return Status();
}

}  // namespace tandem::router
