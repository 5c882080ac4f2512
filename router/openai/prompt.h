#pragma once

#include "proto/generation.pb.h"
#include "router/openai/fields.h"

namespace tandem::router {

// Reads `messages`. Content is a string or a list of text parts.
v1::Prompt ReadChatPrompt(Fields& body);

// Reads `prompt`: a string or a list of token ids, either perhaps alone in a list.
v1::Prompt ReadCompletionPrompt(Fields& body);

}  // namespace tandem::router
