#include "offline/completion.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <optional>

#include "router/openai/answer.h"
#include "router/openai/request.h"

namespace tandem::offline {
namespace {

using nlohmann::json;
using nlohmann::ordered_json;
using router::CompletionRequest;
using router::Endpoint;

constexpr size_t kMaxLineBytes = 8 << 20;

class Collector final : public agent::ReplyStream<v1::PrefillResult> {
 public:
  Collector(const CompletionRequest& request, std::stop_token stop)
      : request_(request), stop_(std::move(stop)) {}

  [[nodiscard]] bool cancelled() const override { return stop_.stop_requested(); }

  Status Send(const v1::PrefillResult& result) override {
    if (!answer_) {
      answer_.emplace(request_, router::AnswerHeader{.prompt_tokens = result.prompt_tokens()});
    }
    body_ = answer_->Add(result.output());
    // After a stop string, the model would go on.
    return answer_->finished() || cancelled() ? agent::CallerGone() : Status();
  }

  // As the HTTP API would answer. Empty until the answer has finished.
  [[nodiscard]] const std::string& body() const { return body_; }

 private:
  const CompletionRequest& request_;
  const std::stop_token stop_;
  std::optional<router::Answer> answer_;
  std::string body_;
};

Error Mistake(std::string message) {
  return {Code::kInvalidArgument, std::move(message)};
}

// The line's id goes into `record`, even if the rest is wrong.
Result<CompletionRequest> ReadLine(const Line& line, const LineDefaults& defaults,
                                   ordered_json& record) {
  if (line.text.size() > kMaxLineBytes) {
    return Mistake(fmt::format("it is longer than {} MiB", kMaxLineBytes >> 20));
  }
  Result<json> parsed = router::ParseBody(line.text);
  if (!parsed.ok()) {
    return Mistake("it is not valid JSON: " + parsed.error().message);
  }
  json& body = *parsed;
  if (!body.is_object()) {
    return Mistake(R"(it must be an object, such as {"prompt": "..."})");
  }
  if (body.contains("id")) {
    record["id"] = body.at("id");
    body.erase("id");
  }
  body["model"] = "offline";
  body["stream"] = false;
  for (const auto& [name, value] : {std::pair("max_tokens", json(defaults.max_tokens)),
                                    std::pair("temperature", json(defaults.temperature))}) {
    if (body[name].is_null()) {
      body[name] = value;
    }
  }
  const Endpoint endpoint = body.contains("messages") ? Endpoint::kChat : Endpoint::kCompletion;
  auto request = router::ReadRequest(endpoint, body, defaults.seed + line.index);
  if (const auto* error = std::get_if<router::ApiError>(&request)) {
    return Mistake(error->message);
  }
  return std::get<CompletionRequest>(std::move(request));
}

Status AddAnswer(const CompletionRequest& request, const Serve& serve, const std::stop_token& stop,
                 ordered_json& record) {
  v1::PrefillRequest work;
  *work.mutable_prompt() = request.prompt;
  *work.mutable_sampling() = request.sampling;
  work.set_max_tokens(request.max_tokens.value_or(1));
  Collector collector(request, stop);
  const Status served = serve(work, collector);
  if (collector.body().empty()) {
    return served.ok() ? Error{Code::kInternal, "the answer broke off"} : served;
  }
  const ordered_json body = ordered_json::parse(collector.body());
  const ordered_json& choice = body.at("choices").front();
  const bool is_chat = request.endpoint == Endpoint::kChat;
  record["text"] = is_chat ? choice.at("message").at("content") : choice.at("text");
  record["finish_reason"] = choice.at("finish_reason");
  if (!choice.at("logprobs").is_null()) {
    record["logprobs"] = choice.at("logprobs");
  }
  record["usage"] = body.at("usage");
  return {};
}

}  // namespace

Result<Completion> Complete(const Line& line, const LineDefaults& defaults, const Serve& serve,
                            const std::stop_token& stop) {
  ordered_json record = {{"line", line.number}};
  const Result<CompletionRequest> request = ReadLine(line, defaults, record);
  const Status answered = request.ok() ? AddAnswer(*request, serve, stop, record) : request.error();
  Completion completion;
  if (!answered.ok()) {
    const Code code = answered.error().code;
    if (code == Code::kUnavailable || code == Code::kAborted || code == Code::kCancelled) {
      return answered.error();
    }
    completion.mistake = answered.error().message;
    record["error"] = completion.mistake;
  }
  completion.record = record.dump(-1, ' ', false, json::error_handler_t::replace);
  return completion;
}

}  // namespace tandem::offline
