#include "agent/worker/prompt_encoder.h"

#include <fmt/core.h>

namespace tandem::worker {
namespace {

Result<std::vector<int32_t>> EncodeText(std::string_view text, const Vocabulary& vocabulary,
                                        uint32_t max_seq_len) {
  const size_t fewest_tokens = text.size() / vocabulary.longest_token_bytes();
  if (fewest_tokens >= max_seq_len) {
    return Error{Code::kOutOfRange,
                 fmt::format("the prompt's {} bytes make at least {} tokens, but the maximum "
                             "context length is {} tokens",
                             text.size(), fewest_tokens, max_seq_len)};
  }
  return vocabulary.Tokenize(text);
}

}  // namespace

Result<std::vector<int32_t>> EncodePrompt(const v1::Prompt& prompt, const Vocabulary& vocabulary,
                                          ChatRenderer& renderer, uint32_t max_seq_len) {
  if (prompt.has_tokens()) {
    std::vector<int32_t> tokens(prompt.tokens().ids().begin(), prompt.tokens().ids().end());
    TANDEM_RETURN_IF_ERROR(CheckTokenIds(vocabulary, tokens));
    return tokens;
  }
  if (prompt.has_chat()) {
    TANDEM_ASSIGN_OR_RETURN(const std::string text, renderer.Render(prompt.chat()));
    return EncodeText(text, vocabulary, max_seq_len);
  }
  return EncodeText(prompt.text(), vocabulary, max_seq_len);
}

}  // namespace tandem::worker
