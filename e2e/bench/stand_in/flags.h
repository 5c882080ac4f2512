#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <fstream>

#include "e2e/bench/stand_in/device.h"

namespace tandem::bench {

// The journal has a line for each pass: its start on CLOCK_MONOTONIC and the idle time before it,
// in nanoseconds, and its tokens. It is not written out while the batch stays at its largest.
inline void AddDeviceFlags(CLI::App& app, DeviceOptions& options) {
  app.add_option_function<int>("--step-microseconds", [&options](int microseconds) {
    options.step = std::chrono::microseconds(microseconds);
  });
  app.add_flag("--spins", options.spins);
  app.add_option("--vocabulary", options.vocabulary);
  app.add_option("--kv-bytes-per-token", options.kv_bytes_per_token);
  app.add_option_function<std::string>("--journal", [&options](const std::string& path) {
    options.note = [journal = std::make_shared<std::ofstream>(path),
                    most_tokens = size_t{0}](const Pass& pass) mutable {
      *journal << std::chrono::nanoseconds(pass.start.time_since_epoch()).count() << ' '
               << std::chrono::nanoseconds(pass.idle).count() << ' ' << pass.tokens << '\n';
      if (pass.tokens != most_tokens) {
        journal->flush();
      }
      most_tokens = std::max(most_tokens, pass.tokens);
    };
  });
}

}  // namespace tandem::bench
