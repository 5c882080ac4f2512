#include "agent/worker/llama/llama_tokenizer.h"

#include <llama-cpp.h>
#include <sys/resource.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "agent/worker/llama/llama_log.h"

namespace tandem::worker {
namespace {

using nlohmann::json;

// std::regex takes about 300 bytes of stack for each character of a word. Linux leaves at least
// 128 MiB free below the stack, so it can grow this far after the program has started.
constexpr rlim_t kStackBytes = 120 << 20;

void RaiseStackLimit() {
  rlimit stack{};
  if (getrlimit(RLIMIT_STACK, &stack) == 0 && stack.rlim_cur < kStackBytes) {
    stack.rlim_cur = std::min(kStackBytes, stack.rlim_max);
    setrlimit(RLIMIT_STACK, &stack);
  }
  // An overflow is the prompt's doing, and a dump of it would hold the prompt.
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
}

// Throws on text that the vocabulary cannot spell.
std::vector<llama_token> Tokenize(const llama_vocab* vocab, const std::string& text) {
  const auto tokenize_into = [&](std::vector<llama_token>& tokens) {
    return llama_tokenize(vocab, text.data(), text.size(), tokens.data(), tokens.size(),
                          /*add_special=*/true, /*parse_special=*/true);
  };
  std::vector<llama_token> tokens(text.size());
  int32_t count = tokenize_into(tokens);
  if (count < 0) {
    tokens.resize(-count);
    count = tokenize_into(tokens);
  }
  tokens.resize(count);
  // Most chat templates write the BOS themselves.
  if (llama_vocab_get_add_bos(vocab) && tokens.size() > 1 && tokens[1] == llama_vocab_bos(vocab)) {
    tokens.erase(tokens.begin());
  }
  return tokens;
}

json Answer(const llama_vocab* vocab, const std::string& line) {
  try {
    return {{"tokens", Tokenize(vocab, json::parse(line).at("text").get<std::string>())}};
  } catch (const std::exception& failure) {
    return {{"error", std::string("the model cannot tokenize the prompt: ") + failure.what()}};
  }
}

}  // namespace

Status ServeLlamaTokenizer(const std::string& model_path) {
  RaiseStackLimit();
  CaptureLlamaLog();
  llama_model_params parameters = llama_model_default_params();
  parameters.vocab_only = true;
  const llama_model_ptr model(llama_model_load_from_file(model_path.c_str(), parameters));
  if (!model) {
    return Error{Code::kInvalidArgument, TakeLlamaError()}.Within(model_path);
  }
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) {
    const json reply = Answer(llama_model_get_vocab(model.get()), line);
    std::cout << reply.dump(-1, ' ', false, json::error_handler_t::replace) << '\n' << std::flush;
  }
  return {};
}

}  // namespace tandem::worker
