#include "agent/worker/backend.h"

#include <fmt/core.h>

namespace tandem::worker {

Status CheckTokenIds(const Vocabulary& vocabulary, std::span<const int32_t> tokens) {
  for (const int32_t token : tokens) {
    if (token < 0 || token >= vocabulary.size()) {
      return Error{Code::kInvalidArgument,
                   fmt::format("token id {} is outside the vocabulary, which runs from 0 to {}",
                               token, vocabulary.size() - 1)};
    }
  }
  return {};
}

}  // namespace tandem::worker
