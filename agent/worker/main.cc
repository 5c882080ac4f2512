#include <malloc.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <string_view>

#include "agent/worker/llama/llama_backend.h"
#include "agent/worker/llama/llama_tokenizer.h"
#include "agent/worker/rank.h"
#include "common/command_line.h"
#include "common/exit_code.h"
#include "common/files.h"
#include "common/launcher.h"
#include "common/log.h"

namespace {

tandem::Status Serve() {
  TANDEM_RETURN_IF_ERROR(tandem::RefuseLauncher("tandem-worker serve"));
  // malloc_trim leaves the free end of every arena but the first, and adapters load on threads.
  mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe): no other thread runs.
  return tandem::worker::ServeRank(tandem::worker::LoadLlamaBackend);
}

// `arguments` begins with the word "generate". It returns only if it fails.
tandem::Status BecomeGenerator(char** arguments) {
  std::string program = tandem::SiblingProgram("tandem-generate");
  arguments[0] = program.data();
  execvp(program.c_str(), arguments);
  return tandem::ErrnoError("cannot run " + program);
}

int Finish(const tandem::Status& status) {
  if (!status.ok()) {
    tandem::log::Error("{}", status.error().message);
    return tandem::kExitFailure;
  }
  return tandem::kExitOk;
}

}  // namespace

int main(int argc, char** argv) {
  tandem::log::Init("rank");
  if (argc > 1 && std::string_view(argv[1]) == "generate") {
    return Finish(BecomeGenerator(argv + 1));
  }
  CLI::App app("One rank of Tandem's native engine.", "tandem-worker");
  app.require_subcommand(1);
  app.add_subcommand("generate", "Complete the prompts of a file, with no server");
  app.add_subcommand("serve", "Compute for the tandem-agent that started this process");
  std::string model;
  CLI::App& tokenize = *app.add_subcommand("tokenize", "Tokenize JSON Lines for a rank");
  tokenize.add_option("--model", model, "A GGUF file")->required();
  if (const auto exit_code = tandem::ParseCommandLine(app, argc, argv)) {
    return *exit_code;
  }
  return Finish(tokenize ? tandem::worker::ServeLlamaTokenizer(model) : Serve());
}
