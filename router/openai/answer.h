#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "proto/generation.pb.h"
#include "router/openai/request.h"
#include "router/openai/text_stream.h"

namespace tandem::router {

struct AnswerHeader {
  // Unique to the request.
  std::string id;
  // Seconds since 1970.
  int64_t created = 0;
  uint32_t prompt_tokens = 0;
  uint32_t cached_tokens = 0;
};

// Turns a request's tokens into what its client is sent.
class Answer {
 public:
  Answer(const CompletionRequest& request, const AnswerHeader& header);

  // Takes tokens until one finishes the answer. For a streamed request it returns their server-sent
  // events, the last of them "[DONE]"; for any other, the whole JSON body once it has finished.
  std::string Add(const v1::Output& output);

  // The model may still be running: a stop string ends the answer here, not there.
  [[nodiscard]] bool finished() const { return finish_reason_ != v1::FINISH_REASON_NONE; }

 private:
  // `finish_reason` is the model's, for its last token.
  void AddToken(const v1::Token& token, v1::FinishReason finish_reason);

  // Each of these moves the unsent text and tokens into what it returns.
  std::string TakeChoice(v1::FinishReason finish_reason);
  std::string TakeEvent(v1::FinishReason finish_reason);
  std::string TakeLogprobs();

  [[nodiscard]] std::string FormatUsage() const;

  Endpoint endpoint_;
  bool stream_;
  bool stream_usage_;
  bool wants_logprobs_;
  uint32_t prompt_tokens_;
  uint32_t cached_tokens_;
  // The fields that every event or body starts with.
  std::string preamble_;

  TextStream text_;
  std::string unsent_text_;
  // Kept only for their log-probabilities.
  std::vector<v1::Token> unsent_tokens_;
  size_t text_offset_ = 0;
  bool role_sent_ = false;
  uint32_t completion_tokens_ = 0;
  v1::FinishReason finish_reason_ = v1::FINISH_REASON_NONE;
};

// The body of /v1/models/NAME, and of /v1/models.
std::string FormatModel(const std::string& name, int64_t created);
std::string FormatModelList(const std::vector<std::string>& names, int64_t created);

// One server-sent event.
std::string FormatEvent(std::string_view data);

}  // namespace tandem::router
