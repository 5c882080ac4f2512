#pragma once

// For main files only: CLI11 is slow to compile.

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

#include "common/exit_code.h"
#include "common/host_port.h"
#include "common/server_flags.h"
#include "common/version.h"

namespace tandem {

// Adds --version and parses. Returns the exit code if the program has nothing more to do.
inline std::optional<int> ParseCommandLine(CLI::App& app, int argc, char** argv) {
  app.set_version_flag("--version", app.get_name() + " " + Version());
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitOk : kExitUsage;
  }
  return std::nullopt;
}

// For an option's callback.
inline HostPort ParseAddressFlag(const std::string& flag, const std::string& text) {
  const Result<HostPort> address = ParseHostPort(text);
  if (!address.ok()) {
    throw CLI::ValidationError(flag, address.error().message);
  }
  return *address;
}

inline void AddAddressFlag(CLI::App& app, const std::string& flag, HostPort& address,
                           const std::string& help) {
  const auto store = [flag, &address](const std::string& text) {
    address = ParseAddressFlag(flag, text);
  };
  app.add_option_function<std::string>(flag, store, help)
      ->type_name("[HOST]:PORT")
      ->default_str(address.ToString());
}

inline void AddServerFlags(CLI::App& app, ServerFlags& flags) {
  AddAddressFlag(app, "--listen", flags.listen, "Where to serve; port 0 picks a free one");
  AddAddressFlag(app, "--probe-listen", flags.probe_listen, "Where to serve probes and metrics");
  app.add_option("--tls-folder", flags.tls_folder,
                 "Has ca.crt, tls.crt and tls.key, for mutual TLS between pods");
  app.add_option("--port-file", flags.port_file, "Write both ports to this file, as JSON");
  app.add_option("--termination-log", flags.termination_log,
                 "Also write the cause of a fatal error to this file");
}

}  // namespace tandem
