#include "router/front_door.h"

#include <fmt/core.h>

#include <charconv>
#include <ctime>

#include "common/hash.h"
#include "common/log.h"
#include "router/generation.h"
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

// Takes the prompt, which may be large, out of `request`.
v1::PrefillRequest TakePrefillRequest(CompletionRequest& request) {
  v1::PrefillRequest prefill;
  prefill.mutable_prompt()->Swap(&request.prompt);
  *prefill.mutable_sampling() = request.sampling;
  if (request.max_tokens) {
    prefill.set_max_tokens(*request.max_tokens);
  }
  return prefill;
}

}  // namespace

FrontDoor::FrontDoor(CompletionQueue& queue, InstanceTable& table, v1::Caller caller,
                     const RouterMetrics& metrics)
    : queue_(queue),
      table_(table),
      caller_(std::move(caller)),
      metrics_(metrics),
      started_(std::time(nullptr)) {}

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
    return Json(FormatModelList(table_.Models(), started_));
  }
  const std::string model = PercentDecoded(request.path.substr(kModelPrefix.size()));
  const Status known = table_.CheckModel(model);
  return known.ok() ? Json(FormatModel(model, started_))
                    : ApiError::From(known.error()).ToResponse();
}

Task<void> FrontDoor::Complete(http::Exchange& exchange, Endpoint endpoint) {
  auto parsed = ParseRequest(endpoint, exchange.request().body, RandomNumber());
  if (const auto* mistake = std::get_if<ApiError>(&parsed)) {
    metrics_.refused.Increment();
    co_await exchange.Respond(mistake->ToResponse());
    co_return;
  }

  bool streaming = false;
  Status status;
  {
    Generation generation(queue_, table_, caller_);
    exchange.OnDisconnect([&generation] { generation.Cancel(); });
    status = co_await Relay(exchange, std::get<CompletionRequest>(parsed), generation, streaming);
    exchange.OnDisconnect(nullptr);
  }
  if (status.ok()) {
    metrics_.completed.Increment();
    co_return;
  }
  if (exchange.disconnected()) {
    metrics_.abandoned.Increment();
    co_return;
  }

  const ApiError error = ApiError::From(status.error());
  if (error.status < 500) {
    metrics_.refused.Increment();
  } else {
    metrics_.failed.Increment();
    log::Warn("a request failed: {}", error.message);
  }
  if (streaming) {
    co_await exchange.Write(FormatEvent(error.ToJson()));
    co_await exchange.EndStream();
  } else {
    co_await exchange.Respond(error.ToResponse());
  }
}

Task<Status> FrontDoor::Relay(http::Exchange& exchange, CompletionRequest& request,
                              Generation& generation, bool& streaming) {
  const TimePoint arrival = Now();
  const Result<v1::PrefillResult> first =
      co_await generation.Start(request.model, TakePrefillRequest(request));
  if (!first.ok()) {
    co_return first.error();
  }
  metrics_.first_token_seconds.Observe(ToSeconds(Now() - arrival));

  const AnswerHeader header{RandomHex(kAnswerIdBytes), std::time(nullptr), first->prompt_tokens()};
  Answer answer(request, header);
  std::string unsent = answer.Add(first->output());
  while (!answer.finished()) {
    // The header goes out with the first token, even if that is only part of a character.
    if (request.stream && (!streaming || !unsent.empty())) {
      streaming = true;
      co_await exchange.Write(std::move(unsent));
    }
    const Result<v1::Output> output = co_await generation.Next();
    if (!output.ok()) {
      co_return output.error();
    }
    unsent = answer.Add(*output);
  }
  // After a stop string decode is still running, and the client may be slow to take the rest.
  generation.Cancel();
  if (request.stream) {
    co_await exchange.Write(std::move(unsent));
    co_await exchange.EndStream();
  } else {
    co_await exchange.Respond(Json(std::move(unsent)));
  }
  co_return Status();
}

}  // namespace tandem::router
