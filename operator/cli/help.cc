#include "operator/cli/help.h"

#include <fmt/core.h>

#include <array>

namespace tandem::cli {
namespace {

struct Example {
  std::string_view command;
  std::string_view arguments;
  std::string_view purpose;
};

constexpr auto kExamples = std::to_array<Example>({
    {"validate", "-f chat.yaml", "Exit with 1 if the operator would refuse it"},
    {"validate", "-f chat.yaml --scenes scenes/", "Check it against your own scenes"},
    {"render", "-f chat.yaml", "See the pods, Services and ConfigMaps"},
    {"render", "-f chat.yaml --format engine", "See the engine's final settings"},
    {"plan", "-f chat.yaml", "Count the devices and nodes"},
    {"plan", "-f new.yaml --from old.yaml", "See what an edit restarts, before you apply it"},
    {"import", "user_config.json > chat.yaml", "Start from MindIE's deployment file"},
    {"up", "-f chat.yaml", "Serve at http://127.0.0.1:8000/v1 until Ctrl-C"},
    {"up", "-f chat.yaml --port 0 --verbose", "Pick a free port, and show all logs"},
    {"status", "chat", "Find the rank that failed first"},
    {"status", "chat -n team-a --watch", "Follow a rollout"},
    {"status", "--local -o json", "Read a running `tandem up` from a script"},
    {"resume", "chat", "Try again, once the cause of the failures is mended"},
    {"reload", "chat --timeout 600", "Allow each instance ten minutes"},
    {"profile", "chat --seconds 10 -o trace.json", "Find a slow rank; Perfetto opens the file"},
    {"log-level", "chat debug", "Log each step"},
    {"log-level", "chat info", "Go back"},
});

}  // namespace

std::string OverviewFooter() {
  return R"(Examples:
  tandem validate -f chat.yaml    Check a manifest
  tandem up -f chat.yaml          Serve it on this machine
  tandem status chat              Show its ranks in a cluster
  tandem status --help            List a command's flags, with examples

Exit codes:
  0  Success. For status, whatever state it shows
  1  Failure, such as an invalid manifest or an unreachable cluster
  2  Wrong usage
  3  The model is missing, corrupt or unusable

Output has no colour, with or without NO_COLOR. TERM=dumb also stops all redrawing.)";
}

std::string ExamplesOf(std::string_view command) {
  std::string text = "Examples:";
  for (const Example& example : kExamples) {
    if (example.command == command) {
      text += fmt::format("\n  # {}\n  tandem {} {}", example.purpose, command, example.arguments);
    }
  }
  return text;
}

}  // namespace tandem::cli
