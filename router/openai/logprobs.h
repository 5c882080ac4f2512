#pragma once

#include <span>
#include <string>

#include "proto/generation.pb.h"

namespace tandem::router {

// The JSON of a chat choice's `logprobs`.
std::string FormatChatLogprobs(std::span<const v1::Token> tokens);

// The JSON of a completion choice's `logprobs`. `offset` counts the answer's characters before
// these tokens, and is moved past them.
std::string FormatCompletionLogprobs(std::span<const v1::Token> tokens, size_t& offset);

}  // namespace tandem::router
