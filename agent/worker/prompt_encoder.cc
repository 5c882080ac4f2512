#include "agent/worker/prompt_encoder.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "common/files.h"
#include "common/log.h"

namespace tandem::worker {
namespace {

using nlohmann::json;

// Includes a helper's restart on a busy node, and stays below the agent's timeout for the call.
constexpr auto kEncodeTimeout = std::chrono::seconds(30);
constexpr auto kStartTimeout = std::chrono::minutes(5);
// Twice what English needs, so a prompt that fits is nearly always tokenized just once.
constexpr size_t kFirstProbeBytesPerToken = 8;
// Cutting a text can add tokens where the cut splits one; this is more than any split adds.
constexpr size_t kCutAllowance = 1024;

}  // namespace

PromptEncoder::PromptEncoder(const Vocabulary& vocabulary, uint32_t max_seq_len)
    : vocabulary_(vocabulary),
      max_seq_len_(max_seq_len),
      template_(vocabulary.chat_template()),
      renderer_("the chat template's renderer", {SiblingProgram("tandem-model"), "render-chat"}),
      tokenizer_("the tokenizer", vocabulary.tokenizer_command()) {}

Status PromptEncoder::Start() {
  if (const Status started = template_.source.empty() ? Status() : renderer_.Start();
      !started.ok()) {
    log::Warn("{}; only /v1/completions will work", started.error().message);
  }
  TANDEM_RETURN_IF_ERROR(Tokenize("a", After(kStartTimeout)));
  return {};
}

Result<std::vector<int32_t>> PromptEncoder::Encode(const v1::Prompt& prompt) {
  const TimePoint deadline = After(kEncodeTimeout);
  if (prompt.has_tokens()) {
    std::vector<int32_t> tokens(prompt.tokens().ids().begin(), prompt.tokens().ids().end());
    TANDEM_RETURN_IF_ERROR(CheckTokenIds(vocabulary_, tokens));
    return tokens;
  }
  if (prompt.has_chat()) {
    TANDEM_ASSIGN_OR_RETURN(const std::string text, Render(prompt.chat(), deadline));
    return TokenizeUnlessTooLong(text, deadline);
  }
  return TokenizeUnlessTooLong(prompt.text(), deadline);
}

Result<std::string> PromptEncoder::Render(const v1::Chat& chat, TimePoint deadline) {
  if (template_.source.empty()) {
    return Error{Code::kInvalidArgument,
                 "the model has no chat template; use /v1/completions with it"};
  }
  json request = {{"template", template_.source},
                  {"bos_token", template_.bos_token},
                  {"eos_token", template_.eos_token},
                  {"messages", json::array()}};
  for (const v1::ChatMessage& message : chat.messages()) {
    request["messages"].push_back({{"role", message.role()}, {"content", message.content()}});
    if (!message.name().empty()) {
      request["messages"].back()["name"] = message.name();
    }
  }
  TANDEM_ASSIGN_OR_RETURN(const json prompt, renderer_.Call(request, "prompt", deadline));
  if (!prompt.is_string()) {
    return Error{Code::kInternal, "the chat template's renderer sent no text"};
  }
  return prompt.get<std::string>();
}

// The tokenizer's time can grow with the square of the length, and other prompts wait for it. So it
// gets ever longer starts of the text, until one is already too long.
Result<std::vector<int32_t>> PromptEncoder::TokenizeUnlessTooLong(std::string_view text,
                                                                  TimePoint deadline) {
  for (size_t size = kFirstProbeBytesPerToken * max_seq_len_; size < text.size(); size *= 2) {
    TANDEM_ASSIGN_OR_RETURN(const auto tokens, Tokenize(text.substr(0, size), deadline));
    if (tokens.size() >= max_seq_len_ + kCutAllowance) {
      return Error{Code::kOutOfRange,
                   fmt::format("the first {} of the prompt's {} bytes make {} tokens, but the "
                               "maximum context length is {} tokens",
                               size, text.size(), tokens.size(), max_seq_len_)};
    }
  }
  return Tokenize(text, deadline);
}

Result<std::vector<int32_t>> PromptEncoder::Tokenize(std::string_view text, TimePoint deadline) {
  TANDEM_ASSIGN_OR_RETURN(const json tokens, tokenizer_.Call({{"text", text}}, "tokens", deadline));
  const auto is_id = [](const json& token) { return token.is_number_integer(); };
  if (!tokens.is_array() || !std::all_of(tokens.begin(), tokens.end(), is_id)) {
    return Error{Code::kInternal, "the tokenizer sent no token ids"};
  }
  return tokens.get<std::vector<int32_t>>();
}

}  // namespace tandem::worker
