// `tandem-worker generate`. It is a program of its own, so that serving ranks do not load gRPC.

#include <CLI/CLI.hpp>
#include <cstdlib>

#include "agent/worker/llama/llama_backend.h"
#include "common/command_line.h"
#include "common/log.h"
#include "offline/run.h"

namespace {

using tandem::offline::Options;

void AddLineFlags(CLI::App& app, Options& options) {
  app.add_option("-m,--model", options.model,
                 "A GGUF file, a checkpoint's folder, a tar package or hf://ORG/NAME")
      ->required();
  app.add_option("-i,--input", options.input, "Prompts as JSON Lines; - is standard input");
  app.add_option("-o,--output", options.output, "Completions as JSON Lines; - is standard output");
  app.add_option("--max-tokens", options.defaults.max_tokens, "For lines that do not say")
      ->check(CLI::Range(1, 1 << 20));
  app.add_option("--temperature", options.defaults.temperature, "For lines that do not say")
      ->check(CLI::Range(0.0, 2.0));
  app.add_option("--seed", options.defaults.seed, "For the first prompt; each next one adds 1");
}

void AddRankFlags(CLI::App& app, Options& options) {
  app.add_option("--tp", options.tp, "Ranks that share the weights; default: 1, or a launcher's")
      ->check(CLI::Range(1, 16));
  app.add_option("--dp", options.dp, "Groups of those, each with prompts of its own")
      ->check(CLI::Range(1, 64));
  app.add_option("--ep", options.ep, "Parts into which a group divides its experts")
      ->check(CLI::Range(1, 16));
  app.add_option("--max-seq-len", options.max_seq_len, "Prompt plus completion, in tokens")
      ->check(CLI::Range(16, 1 << 20));
  app.add_option("--batch-size", options.batch_size, "Prompts at once in each group")
      ->check(CLI::Range(1, 256));
  app.add_option("--threads", options.threads, "For each rank; 0 is its share of the CPUs")
      ->check(CLI::Range(0, 512));
  app.add_flag("!--no-deterministic", options.deterministic,
               "Faster, but a completion may depend on what it is batched with");
  app.add_option("--device-variable", options.device_variable,
                 "The variable that binds a rank to a device; without it, ranks use CPUs");
  tandem::AddAddressFlag(app, "--rendezvous", options.rendezvous,
                         "Under a launcher: where process 0 listens for the others");
  app.get_option("--rendezvous")->default_str("");
  app.add_option("--timeout", options.timeout_seconds,
                 "Seconds for which a rank may be missing, silent or stuck")
      ->check(CLI::Range(1, 86400));
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Completes the prompts of a file, alone or under torchrun, mpirun or srun.",
               "tandem-worker generate");
  app.option_defaults()->always_capture_default();
  Options options;
  AddLineFlags(app, options);
  AddRankFlags(app, options);
  app.footer(R"(Examples:
  echo '{"prompt": "Once upon a time"}' | tandem-worker generate -m model.gguf
  tandem-worker generate -m model.gguf -i prompts.jsonl -o answers.jsonl --tp 2)");
  if (const auto exit_code = tandem::ParseCommandLine(app, argc, argv)) {
    return *exit_code;
  }
  // Ranks inherit it.
  setenv("TANDEM_LOG_LEVEL", "warn", /*replace=*/0);
  tandem::log::Init("generate");
  // A rank that is stuck in a thread of ours may still use what static destructors would free.
  std::quick_exit(tandem::offline::Run(options, tandem::worker::LoadLlamaBackend));
}
