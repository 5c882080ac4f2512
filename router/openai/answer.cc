#include "router/openai/answer.h"

#include <fmt/format.h>

#include <utility>

#include "router/openai/json_text.h"
#include "router/openai/logprobs.h"

namespace tandem::router {
namespace {

const char* FinishReasonJson(v1::FinishReason reason) {
  switch (reason) {
    case v1::FINISH_REASON_NONE:
      return "null";
    case v1::FINISH_REASON_LENGTH:
      return R"("length")";
    default:
      return R"("stop")";
  }
}

std::string FormatPreamble(const CompletionRequest& request, const AnswerHeader& header) {
  const bool is_chat = request.endpoint == Endpoint::kChat;
  const char* chat_object = request.stream ? "chat.completion.chunk" : "chat.completion";
  return fmt::format(
      R"("id":"{}-{}","object":"{}","created":{},"model":{})", is_chat ? "chatcmpl" : "cmpl",
      header.id, is_chat ? chat_object : "text_completion", header.created, Quoted(request.model));
}

}  // namespace

Answer::Answer(const CompletionRequest& request, const AnswerHeader& header)
    : endpoint_(request.endpoint),
      stream_(request.stream),
      stream_usage_(request.stream_usage),
      wants_logprobs_(request.sampling.has_top_logprobs()),
      prompt_tokens_(header.prompt_tokens),
      cached_tokens_(header.cached_tokens),
      preamble_(FormatPreamble(request, header)),
      text_(request.stop) {}

std::string Answer::Add(const v1::Output& output) {
  std::string events;
  // An empty first event: OpenAI's stream helpers count a first event's log-probabilities twice.
  if (stream_ && endpoint_ == Endpoint::kChat && !role_sent_) {
    events += TakeEvent(v1::FINISH_REASON_NONE);
  }
  for (int index = 0; index < output.tokens_size() && !finished(); ++index) {
    const bool is_last = index + 1 == output.tokens_size();
    AddToken(output.tokens(index), is_last ? output.finish_reason() : v1::FINISH_REASON_NONE);
    if (stream_ && !unsent_text_.empty()) {
      events += TakeEvent(v1::FINISH_REASON_NONE);
    }
  }
  if (!finished()) {
    return events;
  }
  if (!stream_) {
    return fmt::format(R"({{{},"choices":[{}],"usage":{}}})", preamble_, TakeChoice(finish_reason_),
                       FormatUsage());
  }
  events += TakeEvent(finish_reason_);
  if (stream_usage_) {
    events +=
        FormatEvent(fmt::format(R"({{{},"choices":[],"usage":{}}})", preamble_, FormatUsage()));
  }
  return events + FormatEvent("[DONE]");
}

void Answer::AddToken(const v1::Token& token, v1::FinishReason finish_reason) {
  ++completion_tokens_;
  // The model's end-of-text token counts towards usage, but is no part of the answer.
  if (finish_reason != v1::FINISH_REASON_STOP) {
    unsent_text_ += text_.Append(token.text());
    if (wants_logprobs_) {
      unsent_tokens_.push_back(token);
    }
  }
  if (finish_reason != v1::FINISH_REASON_NONE && !text_.stopped()) {
    unsent_text_ += text_.Flush();
  }
  finish_reason_ = text_.stopped() ? v1::FINISH_REASON_STOP : finish_reason;
}

std::string Answer::TakeChoice(v1::FinishReason finish_reason) {
  const std::string text = std::exchange(unsent_text_, "");
  std::string content;
  if (endpoint_ == Endpoint::kCompletion) {
    content = R"("text":)" + Quoted(text);
  } else if (!std::exchange(role_sent_, true)) {
    content = fmt::format(R"("{}":{{"role":"assistant","content":{}}})",
                          stream_ ? "delta" : "message", Quoted(text));
  } else if (text.empty()) {
    content = R"("delta":{})";
  } else {
    content = fmt::format(R"("delta":{{"content":{}}})", Quoted(text));
  }
  return fmt::format(R"({{"index":0,{},"logprobs":{},"finish_reason":{}}})", content,
                     TakeLogprobs(), FinishReasonJson(finish_reason));
}

std::string Answer::TakeEvent(v1::FinishReason finish_reason) {
  return FormatEvent(fmt::format(R"({{{},"choices":[{}]{}}})", preamble_, TakeChoice(finish_reason),
                                 stream_usage_ ? R"(,"usage":null)" : ""));
}

std::string Answer::TakeLogprobs() {
  if (!wants_logprobs_ || (stream_ && unsent_tokens_.empty())) {
    return "null";
  }
  const std::vector<v1::Token> tokens = std::exchange(unsent_tokens_, {});
  return endpoint_ == Endpoint::kChat ? FormatChatLogprobs(tokens)
                                      : FormatCompletionLogprobs(tokens, text_offset_);
}

std::string Answer::FormatUsage() const {
  return fmt::format(R"({{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{},)"
                     R"("prompt_tokens_details":{{"cached_tokens":{}}}}})",
                     prompt_tokens_, completion_tokens_, prompt_tokens_ + completion_tokens_,
                     cached_tokens_);
}

std::string FormatModel(const std::string& name, int64_t created) {
  return fmt::format(R"({{"id":{},"object":"model","created":{},"owned_by":"tandem"}})",
                     Quoted(name), created);
}

std::string FormatModelList(const std::vector<std::string>& names, int64_t created) {
  std::vector<std::string> models;
  models.reserve(names.size());
  for (const std::string& name : names) {
    models.push_back(FormatModel(name, created));
  }
  return fmt::format(R"({{"object":"list","data":[{}]}})", fmt::join(models, ","));
}

std::string FormatEvent(std::string_view data) {
  return fmt::format("data: {}\n\n", data);
}

}  // namespace tandem::router
