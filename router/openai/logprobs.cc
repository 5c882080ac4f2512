#include "router/openai/logprobs.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <vector>

#include "common/text.h"
#include "router/openai/json_text.h"

namespace tandem::router {
namespace {

// OpenAI's stand-in for minus infinity, which JSON cannot hold.
constexpr float kLowestLogprob = -9999;

float Logprob(const v1::Token& token) {
  return std::max(kLowestLogprob, token.logprob());
}

// The fields that a chat token and its candidates share. `bytes` keeps what `token` cannot: a part
// of a character.
std::string ChatFields(const v1::Token& token) {
  const std::vector<unsigned char> bytes(token.text().begin(), token.text().end());
  return fmt::format(R"("token":{},"logprob":{},"bytes":[{}])", Quoted(ToValidUtf8(token.text())),
                     Logprob(token), fmt::join(bytes, ","));
}

// Completions have no `bytes`, so OpenAI spells a part of a character as "bytes:\xe2\x82".
std::string CompletionName(const v1::Token& token) {
  if (ToValidUtf8(token.text()) == token.text()) {
    return Quoted(token.text());
  }
  std::string name = "bytes:";
  for (const char byte : token.text()) {
    name += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  }
  return Quoted(name);
}

// The candidates, and the sampled token even if it is not among them.
std::string CompletionCandidates(const v1::Token& token) {
  std::set<std::string> names;
  std::vector<std::string> entries;
  const auto add = [&](const v1::Token& candidate) {
    const std::string name = CompletionName(candidate);
    if (names.insert(name).second) {
      entries.push_back(fmt::format("{}:{}", name, Logprob(candidate)));
    }
  };
  std::ranges::for_each(token.candidates(), add);
  add(token);
  return fmt::format("{{{}}}", fmt::join(entries, ","));
}

size_t CharactersBegun(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string FormatChatLogprobs(std::span<const v1::Token> tokens) {
  std::vector<std::string> entries;
  for (const v1::Token& token : tokens) {
    std::vector<std::string> candidates;
    for (const v1::Token& candidate : token.candidates()) {
      candidates.push_back(fmt::format("{{{}}}", ChatFields(candidate)));
    }
    entries.push_back(fmt::format(R"({{{},"top_logprobs":[{}]}})", ChatFields(token),
                                  fmt::join(candidates, ",")));
  }
  return fmt::format(R"({{"content":[{}],"refusal":null}})", fmt::join(entries, ","));
}

std::string FormatCompletionLogprobs(std::span<const v1::Token> tokens, size_t& offset) {
  std::vector<std::string> names;
  std::vector<float> logprobs;
  std::vector<std::string> candidates;
  std::vector<size_t> offsets;
  for (const v1::Token& token : tokens) {
    names.push_back(CompletionName(token));
    logprobs.push_back(Logprob(token));
    candidates.push_back(CompletionCandidates(token));
    offsets.push_back(offset);
    offset += CharactersBegun(token.text());
  }
  return fmt::format(
      R"({{"tokens":[{}],"token_logprobs":[{}],"top_logprobs":[{}],"text_offset":[{}]}})",
      fmt::join(names, ","), fmt::join(logprobs, ","), fmt::join(candidates, ","),
      fmt::join(offsets, ","));
}

}  // namespace tandem::router
