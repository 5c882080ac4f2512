#include "agent/worker/llama/llama_vocabulary.h"

#include "common/files.h"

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

LlamaVocabulary::LlamaVocabulary(const llama_model& model, std::string path)
    : model_(model),
      vocab_(llama_model_get_vocab(&model)),
      texts_(llama_vocab_n_tokens(vocab_)),
      path_(std::move(path)) {
  for (llama_token token = 0; token < static_cast<llama_token>(texts_.size()); ++token) {
    const auto attributes = llama_vocab_get_attr(vocab_, token);
    if ((attributes & (LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN)) == 0) {
      texts_[token] = Spelling(vocab_, token);
    }
  }
}

std::vector<std::string> LlamaVocabulary::tokenizer_command() const {
  return {SiblingProgram("tandem-worker"), "tokenize", "--model=" + path_};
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
