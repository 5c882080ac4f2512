#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "proto/rank.pb.h"

// Writing and reading the lists of a v1::PlainTokens.
namespace tandem::shm {

struct PlainToken {
  uint64_t sequence = 0;
  int32_t id = 0;
  std::string_view text;
};

class PlainTokenWriter {
 public:
  // For at most `count` more tokens.
  PlainTokenWriter(v1::PlainTokens& tokens, int count)
      : tokens_(tokens), texts_(*tokens.mutable_texts()) {
    const int size = tokens.ids_size() + count;
    tokens.mutable_sequences()->Reserve(size);
    tokens.mutable_ids()->Reserve(size);
    tokens.mutable_text_ends()->Reserve(size);
  }

  void Add(const PlainToken& token) {
    tokens_.mutable_sequences()->AddAlreadyReserved(token.sequence);
    tokens_.mutable_ids()->AddAlreadyReserved(token.id);
    texts_.append(token.text);
    tokens_.mutable_text_ends()->AddAlreadyReserved(texts_.size());
  }

 private:
  v1::PlainTokens& tokens_;
  std::string& texts_;
};

// Whether the lists agree. A broken rank may have sent anything.
inline bool IsWellFormed(const v1::PlainTokens& tokens) {
  const auto& ends = tokens.text_ends();
  return tokens.ids_size() == tokens.sequences_size() && ends.size() == tokens.sequences_size() &&
         std::is_sorted(ends.begin(), ends.end()) &&
         (ends.empty() || *ends.rbegin() <= tokens.texts().size());
}

// They must be well formed. The text refers to them.
inline PlainToken PlainTokenAt(const v1::PlainTokens& tokens, int index) {
  const uint32_t start = index == 0 ? 0 : tokens.text_ends(index - 1);
  return {.sequence = tokens.sequences(index),
          .id = tokens.ids(index),
          .text = std::string_view(tokens.texts()).substr(start, tokens.text_ends(index) - start)};
}

}  // namespace tandem::shm
