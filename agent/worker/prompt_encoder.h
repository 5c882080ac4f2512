#pragma once

#include <cstdint>
#include <vector>

#include "agent/worker/backend.h"
#include "agent/worker/helper.h"
#include "proto/generation.pb.h"

namespace tandem::worker {

// Turns a prompt in any of its forms into tokens, through two helper processes.
//
// The chat template runs in Jinja2, as it did for the model's authors: llama.cpp's C interface only
// guesses a template's family, and would drop a default system prompt. The tokenizer runs apart
// because its regular expressions can overflow the stack on one long word.
//
// One lasting thread uses this.
class PromptEncoder {
 public:
  // The vocabulary must outlive this.
  PromptEncoder(const Vocabulary& vocabulary, uint32_t max_seq_len);

  // Starts the helpers ahead of the first request, and proves the tokenizer.
  Status Start();

  // A text far past `max_seq_len` is refused without tokenizing all of it.
  Result<std::vector<int32_t>> Encode(const v1::Prompt& prompt);

 private:
  Result<std::string> Render(const v1::Chat& chat, TimePoint deadline);
  Result<std::vector<int32_t>> TokenizeUnlessTooLong(std::string_view text, TimePoint deadline);
  Result<std::vector<int32_t>> Tokenize(std::string_view text, TimePoint deadline);

  const Vocabulary& vocabulary_;
  uint32_t max_seq_len_;
  ChatTemplate template_;
  Helper renderer_;
  Helper tokenizer_;
};

}  // namespace tandem::worker
