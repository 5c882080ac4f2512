#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/host_port.h"

namespace tandem::offline {

// For lines that do not say.
struct LineDefaults {
  uint32_t max_tokens = 256;
  double temperature = 1;
  // That of the first prompt. Each further one gets the next.
  uint64_t seed = 0;
};

struct Options {
  // A GGUF file, or whatever `tandem-model prepare` takes.
  std::string model;
  // "-" for standard input and output.
  std::string input = "-";
  std::string output = "-";
  LineDefaults defaults;

  // Under a launcher, an absent tp takes the processes that dp leaves.
  std::optional<uint32_t> tp;
  uint32_t dp = 1;
  uint32_t ep = 1;
  uint32_t max_seq_len = 2048;
  uint32_t batch_size = 16;
  // Zero for each rank's share of the CPUs.
  uint32_t threads = 0;
  bool deterministic = true;
  std::string device_variable;

  // Where a launcher's first process listens for the others. Port 0 leaves it to FindRendezvous.
  HostPort rendezvous;
  uint32_t timeout_seconds = 300;
};

}  // namespace tandem::offline
