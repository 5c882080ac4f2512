#pragma once

#include <llama.h>

#include <string>
#include <vector>

#include "agent/worker/backend.h"

namespace tandem::worker {

class LlamaVocabulary final : public Vocabulary {
 public:
  // The model must outlive this.
  explicit LlamaVocabulary(const llama_model& model);

  [[nodiscard]] int32_t size() const override { return static_cast<int32_t>(texts_.size()); }
  [[nodiscard]] Result<std::vector<int32_t>> Tokenize(std::string_view text) const override;
  [[nodiscard]] std::string_view Text(int32_t token) const override { return texts_[token]; }
  [[nodiscard]] size_t longest_token_bytes() const override { return longest_token_bytes_; }
  [[nodiscard]] bool EndsGeneration(int32_t token) const override;
  [[nodiscard]] ChatTemplate chat_template() const override;

 private:
  const llama_model& model_;
  const llama_vocab* vocab_;
  std::vector<std::string> texts_;
  size_t longest_token_bytes_ = 1;
};

}  // namespace tandem::worker
