#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "proto/generation.pb.h"
#include "router/openai/api_error.h"

namespace tandem::router {

enum class Endpoint { kChat, kCompletion };

struct CompletionRequest {
  Endpoint endpoint = Endpoint::kChat;
  std::string model;
  v1::Prompt prompt;
  v1::Sampling sampling;
  std::optional<uint32_t> max_tokens;
  std::vector<std::string> stop;
  bool stream = false;
  bool stream_usage = false;
};

// `fallback_seed` serves a request that names none.
std::variant<CompletionRequest, ApiError> ParseRequest(Endpoint endpoint, std::string_view body,
                                                       uint64_t fallback_seed);

// ParseRequest in two steps. The first bounds the JSON's depth and size.
Result<nlohmann::json> ParseBody(std::string_view body);
std::variant<CompletionRequest, ApiError> ReadRequest(Endpoint endpoint, const nlohmann::json& body,
                                                      uint64_t fallback_seed);

// For an engine that judges the rest itself: only the endpoint, the model and `stream`.
std::variant<CompletionRequest, ApiError> ParseEnvelope(Endpoint endpoint, std::string_view body);

}  // namespace tandem::router
