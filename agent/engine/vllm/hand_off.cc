#include "agent/engine/vllm/hand_off.h"

#include <fmt/core.h>

#include "agent/engine/external/answers.h"
#include "agent/engine/vllm/object_text.h"

namespace tandem::agent::vllm {
namespace {

constexpr std::string_view kParams = "kv_transfer_params";
constexpr std::string_view kKeepForDecode =
    R"({"do_remote_decode":true,"do_remote_prefill":false,"remote_engine_id":null,)"
    R"("remote_block_ids":null,"remote_host":null,"remote_port":null})";

bool IsOneOf(std::string_view value, std::initializer_list<std::string_view> choices) {
  return std::ranges::count(choices, value) > 0;
}

// vLLM also takes them from among the extra arguments.
bool HasOwnParams(const ObjectText& request) {
  const Result<ObjectText> extra = ObjectText::Read(request.Get("vllm_xargs"));
  return request.Get(kParams) != "null" || (extra.ok() && extra->Get(kParams) != "null");
}

// A list of numbers is one prompt.
bool IsListOfPrompts(std::string_view prompt) {
  const size_t first = prompt.find_first_not_of(" \t\r\n", 1);
  return prompt.starts_with('[') && (prompt[first] == '"' || prompt[first] == '[') &&
         SplitAtCommas(prompt).size() > 1;
}

// An answer has room for one sequence's parameters, and decode would use them for all.
bool HasManySequences(const ObjectText& request) {
  return !IsOneOf(request.Get("n"), {"null", "1"}) ||
         !IsOneOf(request.Get("use_beam_search"), {"null", "false"}) ||
         IsListOfPrompts(request.Get("prompt"));
}

}  // namespace

Result<std::optional<std::string>> PrefillBody(std::string_view request) {
  TANDEM_ASSIGN_OR_RETURN(ObjectText body, ObjectText::Read(request));
  // Wrong ones can stop a decode's engine, or have it connect to any address.
  if (HasOwnParams(body)) {
    return Error{Code::kInvalidArgument, fmt::format("'{}' is for Tandem alone to set", kParams)};
  }
  if (HasManySequences(body)) {
    return std::optional<std::string>();
  }
  body.Set("stream", "false");
  body.Remove("stream_options");
  body.Set("max_tokens", "1");
  if (body.Get("max_completion_tokens") != "null") {
    body.Set("max_completion_tokens", "1");
  }
  // Mooncake keeps the KV only of a sequence that has ended by its length.
  body.Set("min_tokens", "1");
  body.Set(kParams, kKeepForDecode);
  return std::optional(body.ToString());
}

Result<std::string> TicketIn(std::string_view answer) {
  TANDEM_RETURN_IF_ERROR(CheckAnswer(answer, /*stream=*/false));
  TANDEM_ASSIGN_OR_RETURN(const ObjectText body, ObjectText::Read(answer));
  const std::string_view params = body.Get(kParams);
  return std::string(params.starts_with('{') ? params : "");
}

Result<std::string> DecodeBody(std::string_view request, std::string_view ticket) {
  TANDEM_ASSIGN_OR_RETURN(ObjectText body, ObjectText::Read(request));
  body.Remove(kParams);
  if (!ticket.empty()) {
    TANDEM_RETURN_IF_ERROR(ObjectText::Read(ticket));
    body.Set(kParams, ticket);
  }
  return body.ToString();
}

}  // namespace tandem::agent::vllm
