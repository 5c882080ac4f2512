#include <CLI/CLI.hpp>

#include "agent/worker/llama/llama_backend.h"
#include "agent/worker/llama/llama_tokenizer.h"
#include "agent/worker/rank.h"
#include "common/command_line.h"
#include "common/exit_code.h"
#include "common/log.h"

int main(int argc, char** argv) {
  CLI::App app("One rank of Tandem's native engine.", "tandem-worker");
  app.require_subcommand(1);
  app.add_subcommand("serve", "Compute for the tandem-agent that started this process");
  std::string model;
  CLI::App& tokenize = *app.add_subcommand("tokenize", "Tokenize JSON Lines for a rank");
  tokenize.add_option("--model", model, "A GGUF file")->required();
  if (const auto exit_code = tandem::ParseCommandLine(app, argc, argv)) {
    return *exit_code;
  }
  tandem::log::Init("rank");
  const tandem::Status status = tokenize
                                    ? tandem::worker::ServeLlamaTokenizer(model)
                                    : tandem::worker::ServeRank(tandem::worker::LoadLlamaBackend);
  if (!status.ok()) {
    tandem::log::Error("{}", status.error().message);
    return tandem::kExitFailure;
  }
  return tandem::kExitOk;
}
