#include <iostream>

#include "agent/worker/rank.h"
#include "common/exit_code.h"
#include "e2e/bench/stand_in/flags.h"

int main(int argc, char** argv) {
  CLI::App app("A rank with a timed stand-in for a device, for benchmarks.", "stand-in-worker");
  tandem::bench::DeviceOptions device;
  tandem::bench::AddDeviceFlags(app, device);
  const CLI::App& tokenize = *app.add_subcommand("tokenize", "Make one token of any text");
  CLI11_PARSE(app, argc, argv);

  if (tokenize) {
    for (std::string line; std::getline(std::cin, line);) {
      std::cout << R"({"tokens": [0]})" << '\n' << std::flush;
    }
    return tandem::kExitOk;
  }
  const tandem::Status status = tandem::worker::ServeRank(tandem::bench::StandInLoader(device));
  if (!status.ok()) {
    std::cerr << status.error().message << '\n';
    return tandem::kExitFailure;
  }
  return tandem::kExitOk;
}
