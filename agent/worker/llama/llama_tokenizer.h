#pragma once

#include <string>

#include "common/result.h"

namespace tandem::worker {

// `tandem-worker tokenize`: loads only the model's vocabulary, and speaks the protocol of
// Vocabulary::tokenizer_command on standard input and output until the input ends.
Status ServeLlamaTokenizer(const std::string& model_path);

}  // namespace tandem::worker
