#include "router/openai/request.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "common/json_mistake.h"
#include "common/text.h"
#include "router/openai/fields.h"
#include "router/openai/prompt.h"

namespace tandem::router {
namespace {

using nlohmann::json;

constexpr int kMaxJsonDepth = 64;
// Every object and list costs about 100 bytes once parsed, however short its text.
constexpr int kMaxJsonContainers = 100000;
constexpr size_t kMaxStops = 16;
constexpr size_t kMaxStopBytes = 256;
constexpr int64_t kMaxTopLogprobs = 20;
// As at OpenAI.
constexpr uint32_t kDefaultCompletionTokens = 16;

Status CheckShape(std::string_view text) {
  int depth = 0;
  int containers = 0;
  bool in_string = false;
  for (size_t index = 0; index < text.size(); ++index) {
    const char character = text[index];
    if (character == '"') {
      in_string = !in_string;
    } else if (in_string) {
      index += character == '\\' ? 1 : 0;
    } else if (character == ']' || character == '}') {
      --depth;
    } else if (character == '[' || character == '{') {
      ++depth;
      ++containers;
    }
    if (depth > kMaxJsonDepth || containers > kMaxJsonContainers) {
      return Error{
          Code::kInvalidArgument,
          fmt::format("it is nested deeper than {} levels, or has over {} objects and lists",
                      kMaxJsonDepth, kMaxJsonContainers)};
    }
  }
  return {};
}

v1::Sampling ReadSampling(Fields& body, uint64_t fallback_seed) {
  v1::Sampling sampling;
  sampling.set_temperature(body.Number("temperature", 0, 2).value_or(1));
  sampling.set_top_p(body.Number("top_p", 0, 1).value_or(1));
  // Clients of vLLM switch it off with -1.
  sampling.set_top_k(std::max<int64_t>(0, body.Integer("top_k", -1, INT32_MAX).value_or(0)));
  sampling.set_seed(body.Integer("seed", INT64_MIN, INT64_MAX).value_or(fallback_seed));
  return sampling;
}

std::optional<int64_t> ReadTopLogprobs(Fields& body, Endpoint endpoint) {
  if (endpoint == Endpoint::kCompletion) {
    const json* value = body.Find("logprobs");
    const bool switched_off = value != nullptr && *value == false;
    return switched_off ? std::nullopt : body.Integer("logprobs", 0, kMaxTopLogprobs);
  }
  const int64_t count = body.Integer("top_logprobs", 0, kMaxTopLogprobs).value_or(0);
  if (body.Boolean("logprobs").value_or(false)) {
    return count;
  }
  if (count > 0) {
    body.Refuse("top_logprobs", "needs 'logprobs' set to true");
  }
  return std::nullopt;
}

std::optional<uint32_t> ReadMaxTokens(Fields& body, Endpoint endpoint) {
  const auto older = body.Integer("max_tokens", 1, INT32_MAX);
  const auto newer = body.Integer("max_completion_tokens", 1, INT32_MAX);
  if (newer || older) {
    return newer ? *newer : *older;
  }
  return endpoint == Endpoint::kChat ? std::nullopt : std::optional(kDefaultCompletionTokens);
}

std::vector<std::string> ReadStop(Fields& body) {
  const json* value = body.Find("stop");
  if (value == nullptr) {
    return {};
  }
  const auto is_stop = [](const json& stop) {
    return stop.is_string() && stop.get_ref<const std::string&>().size() <= kMaxStopBytes;
  };
  std::vector<std::string> stops;
  if (is_stop(*value)) {
    stops.push_back(value->get<std::string>());
  } else if (value->is_array() && value->size() <= kMaxStops &&
             std::all_of(value->begin(), value->end(), is_stop)) {
    value->get_to(stops);
  } else {
    body.Refuse("stop",
                fmt::format("must be a string or up to {} strings, of at most {} bytes each",
                            kMaxStops, kMaxStopBytes));
  }
  // Clients send "" to mean none.
  std::erase(stops, "");
  return stops;
}

bool ReadStreamUsage(Fields& body) {
  const json* value = body.Find("stream_options");
  if (value == nullptr) {
    return false;
  }
  Fields options = body.Nested(*value, "stream_options");
  const bool include_usage = options.Boolean("include_usage").value_or(false);
  options.AllowOnly("include_obfuscation", "[false]");
  options.RefuseUnknown();
  return include_usage;
}

void RefuseUnsupported(Fields& body) {
  body.AllowOnly("n", "[1]");
  body.AllowOnly("best_of", "[1]");
  body.AllowOnly("echo", "[false]");
  body.AllowOnly("suffix", R"([""])");
  body.AllowOnly("presence_penalty", "[0]");
  body.AllowOnly("frequency_penalty", "[0]");
  body.AllowOnly("logit_bias", "[{}]");
  body.AllowOnly("tools", "[[]]");
  body.AllowOnly("tool_choice", R"(["none", "auto"])");
  body.AllowOnly("response_format", R"([{"type": "text"}])");
  body.AllowOnly("modalities", R"([["text"]])");
  body.AllowOnly("store", "[false]");
  // These have no bearing on the answer.
  for (const char* ignored : {"user", "metadata", "safety_identifier", "prompt_cache_key",
                              "service_tier", "parallel_tool_calls"}) {
    body.Find(ignored);
  }
  body.RefuseUnknown();
}

ApiError NotJson(const Error& error) {
  return {.message = "the request body is not valid JSON: " + error.message,
          .code = "invalid_json"};
}

}  // namespace

Result<json> ParseBody(std::string_view body) {
  TANDEM_ASSIGN_OR_RETURN(const std::string text, DecodeText(body));
  TANDEM_RETURN_IF_ERROR(CheckShape(text));
  try {
    return json::parse(text);
  } catch (const json::parse_error& failure) {
    return Error{Code::kInvalidArgument, DescribeJsonMistake(text, failure.byte, failure.what())};
  } catch (const json::out_of_range&) {
    return Error{Code::kInvalidArgument, "a number in it is too large"};
  }
}

std::variant<CompletionRequest, ApiError> ParseRequest(Endpoint endpoint, std::string_view body,
                                                       uint64_t fallback_seed) {
  const Result<json> parsed = ParseBody(body);
  if (!parsed.ok()) {
    return NotJson(parsed.error());
  }
  return ReadRequest(endpoint, *parsed, fallback_seed);
}

std::variant<CompletionRequest, ApiError> ReadRequest(Endpoint endpoint, const json& body,
                                                      uint64_t fallback_seed) {
  std::optional<ApiError> error;
  Fields fields(body, "", error);
  CompletionRequest request{
      .endpoint = endpoint,
      .model = fields.RequiredString("model"),
      .prompt = endpoint == Endpoint::kChat ? ReadChatPrompt(fields) : ReadCompletionPrompt(fields),
      .sampling = ReadSampling(fields, fallback_seed),
      .max_tokens = ReadMaxTokens(fields, endpoint),
      .stop = ReadStop(fields),
      .stream = fields.Boolean("stream").value_or(false),
      .stream_usage = ReadStreamUsage(fields),
  };
  if (const auto count = ReadTopLogprobs(fields, endpoint)) {
    request.sampling.set_top_logprobs(*count);
  }
  RefuseUnsupported(fields);
  if (error) {
    return *error;
  }
  return request;
}

std::variant<CompletionRequest, ApiError> ParseEnvelope(Endpoint endpoint, std::string_view body) {
  const Result<json> parsed = ParseBody(body);
  if (!parsed.ok()) {
    return NotJson(parsed.error());
  }
  std::optional<ApiError> error;
  Fields fields(*parsed, "", error);
  CompletionRequest request{.endpoint = endpoint,
                            .model = fields.RequiredString("model"),
                            .stream = fields.Boolean("stream").value_or(false)};
  if (error) {
    return *error;
  }
  return request;
}

}  // namespace tandem::router
