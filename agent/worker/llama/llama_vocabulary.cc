#include "agent/worker/llama/llama_vocabulary.h"

#include <algorithm>
#include <exception>

namespace tandem::worker {
namespace {

// With control tokens written out.
std::string Spelling(const llama_vocab* vocab, llama_token token) {
  if (token == LLAMA_TOKEN_NULL) {
    return "";
  }
  // Given no room, it returns minus the size that it needs.
  std::string text(-llama_token_to_piece(vocab, token, nullptr, 0, 0, /*special=*/true), '\0');
  llama_token_to_piece(vocab, token, text.data(), text.size(), 0, /*special=*/true);
  return text;
}

}  // namespace

LlamaVocabulary::LlamaVocabulary(const llama_model& model)
    : model_(model), vocab_(llama_model_get_vocab(&model)), texts_(llama_vocab_n_tokens(vocab_)) {
  for (llama_token token = 0; token < static_cast<llama_token>(texts_.size()); ++token) {
    std::string spelling = Spelling(vocab_, token);
    longest_token_bytes_ = std::max(longest_token_bytes_, spelling.size());
    const auto attributes = llama_vocab_get_attr(vocab_, token);
    if ((attributes & (LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN)) == 0) {
      texts_[token] = std::move(spelling);
    }
  }
}

Result<std::vector<int32_t>> LlamaVocabulary::Tokenize(std::string_view text) const {
  const auto tokenize_into = [&](std::vector<int32_t>& tokens) {
    return llama_tokenize(vocab_, text.data(), text.size(), tokens.data(), tokens.size(),
                          /*add_special=*/true, /*parse_special=*/true);
  };
  std::vector<int32_t> tokens(text.size());
  try {
    int32_t count = tokenize_into(tokens);
    if (count < 0) {
      tokens.resize(-count);
      count = tokenize_into(tokens);
    }
    tokens.resize(count);
  } catch (const std::exception& failure) {
    return Error{Code::kInvalidArgument,
                 std::string("the model cannot tokenize the prompt: ") + failure.what()};
  }
  // Most chat templates write the BOS themselves.
  const llama_token bos = llama_vocab_bos(vocab_);
  if (llama_vocab_get_add_bos(vocab_) && tokens.size() > 1 && tokens[1] == bos) {
    tokens.erase(tokens.begin());
  }
  return tokens;
}

bool LlamaVocabulary::EndsGeneration(int32_t token) const {
  return llama_vocab_is_eog(vocab_, token);
}

ChatTemplate LlamaVocabulary::chat_template() const {
  const char* source = llama_model_chat_template(&model_, nullptr);
  return {.source = source != nullptr ? source : "",
          .bos_token = Spelling(vocab_, llama_vocab_bos(vocab_)),
          .eos_token = Spelling(vocab_, llama_vocab_eos(vocab_))};
}

}  // namespace tandem::worker
