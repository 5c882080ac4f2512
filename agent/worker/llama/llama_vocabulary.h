#pragma once

#include <llama.h>

#include <string>
#include <vector>

#include "agent/worker/backend.h"

namespace tandem::worker {

class LlamaVocabulary final : public Vocabulary {
 public:
  // The model must outlive this.
  LlamaVocabulary(const llama_model& model, std::string path);

  [[nodiscard]] int32_t size() const override { return static_cast<int32_t>(texts_.size()); }
  [[nodiscard]] std::vector<std::string> tokenizer_command() const override;
  [[nodiscard]] std::string_view Text(int32_t token) const override { return texts_[token]; }
  [[nodiscard]] bool EndsGeneration(int32_t token) const override;
  [[nodiscard]] ChatTemplate chat_template() const override;

 private:
  const llama_model& model_;
  const llama_vocab* vocab_;
  std::vector<std::string> texts_;
  std::string path_;
};

}  // namespace tandem::worker
