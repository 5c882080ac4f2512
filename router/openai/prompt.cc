#include "router/openai/prompt.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace tandem::router {
namespace {

using nlohmann::json;

std::string ReadRole(Fields& message) {
  std::string role = message.RequiredString("role");
  // OpenAI's newer name, which few chat templates know.
  if (role == "developer") {
    return "system";
  }
  if (role != "system" && role != "user" && role != "assistant") {
    message.Refuse("role", "must be system, developer, user or assistant");
  }
  return role;
}

std::string ReadContent(Fields& message) {
  const json* parts = message.Find("content");
  if (parts == nullptr || !parts->is_array()) {
    return message.RequiredString("content");
  }
  std::string content;
  for (size_t index = 0; index < parts->size(); ++index) {
    Fields part = message.Nested((*parts)[index], fmt::format("content[{}]", index));
    if (part.RequiredString("type") != "text") {
      part.Refuse("type", "must be \"text\"; other kinds of content are not supported",
                  "unsupported_parameter");
    }
    content += (index > 0 ? "\n" : "") + part.RequiredString("text");
  }
  return content;
}

bool IsTokenId(const json& value) {
  return value.is_number_unsigned() && value.get<uint64_t>() <= INT32_MAX;
}

}  // namespace

v1::Prompt ReadChatPrompt(Fields& body) {
  v1::Prompt prompt;
  const json* messages = body.Find("messages");
  if (messages == nullptr || !messages->is_array() || messages->empty()) {
    body.Refuse("messages", "must be a list of at least one message");
    return prompt;
  }
  for (size_t index = 0; index < messages->size(); ++index) {
    // Other fields are let through: clients send an answer back with all that a server gave it.
    Fields fields = body.Nested((*messages)[index], fmt::format("messages[{}]", index));
    v1::ChatMessage& message = *prompt.mutable_chat()->add_messages();
    message.set_role(ReadRole(fields));
    fields.AllowOnly("tool_calls", "[[]]");
    fields.AllowOnly("function_call", "[null]");
    message.set_content(ReadContent(fields));
    message.set_name(fields.String("name").value_or(""));
  }
  return prompt;
}

v1::Prompt ReadCompletionPrompt(Fields& body) {
  v1::Prompt prompt;
  const json* value = body.Find("prompt");
  if (value == nullptr) {
    body.Refuse("prompt", "is required", "missing_required_parameter");
    return prompt;
  }
  if (value->is_array() && !value->empty() && !value->front().is_number()) {
    if (value->size() > 1) {
      body.Refuse("prompt", "holds several prompts; send one a request", "unsupported_parameter");
    }
    value = &value->front();
  }
  if (value->is_string()) {
    prompt.set_text(value->get<std::string>());
  } else if (value->is_array() && std::all_of(value->begin(), value->end(), IsTokenId)) {
    v1::TokenIds& tokens = *prompt.mutable_tokens();
    for (const json& id : *value) {
      tokens.add_ids(id.get<int32_t>());
    }
  } else {
    body.Refuse("prompt", "must be a string or a list of token ids");
  }
  return prompt;
}

}  // namespace tandem::router
