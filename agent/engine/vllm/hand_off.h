#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/result.h"

// The bodies by which vLLM's servers hand a request over. Whatever the hand-off does not concern
// stays byte for byte as the client wrote it.
namespace tandem::agent::vllm {

// Asks for one token, and for the KV to be kept. Nothing if decode must compute the request alone.
Result<std::optional<std::string>> PrefillBody(std::string_view request);

// The kv_transfer_params of prefill's answer. Empty if it has kept no KV.
Result<std::string> TicketIn(std::string_view answer);

Result<std::string> DecodeBody(std::string_view request, std::string_view ticket);

}  // namespace tandem::agent::vllm
