#pragma once

#include <cstdint>
#include <vector>

#include "agent/worker/backend.h"
#include "agent/worker/chat_renderer.h"
#include "proto/generation.pb.h"

namespace tandem::worker {

// The tokens of a prompt in any of its forms. Text that cannot fit `max_seq_len` tokens is refused
// before it costs any time.
Result<std::vector<int32_t>> EncodePrompt(const v1::Prompt& prompt, const Vocabulary& vocabulary,
                                          ChatRenderer& renderer, uint32_t max_seq_len);

}  // namespace tandem::worker
