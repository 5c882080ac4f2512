#include <CLI/CLI.hpp>

#include "common/command_line.h"
#include "common/log.h"
#include "router/run.h"

int main(int argc, char** argv) {
  CLI::App app("The OpenAI-compatible endpoint of a PDDeployment.", "tandem-router");
  tandem::router::RunOptions options{.server = {.listen = {"", 8000}}};
  const auto add_instances = [&options](const std::vector<std::string>& targets) {
    for (const std::string& target : targets) {
      options.instances.push_back(tandem::ParseAddressFlag("--instances", target));
    }
  };
  app.add_option("--deployment", options.deployment, "The PDDeployment to serve")
      ->type_name("NAMESPACE/NAME")
      ->required();
  app.add_option_function<std::vector<std::string>>("--instances", add_instances,
                                                    "Agents; a name stands for all its addresses")
      ->type_name("HOST:PORT")
      ->required();
  app.add_option("--drain-timeout", options.drain_timeout_seconds,
                 "How long to wait for open requests after SIGTERM")
      ->type_name("SECONDS")
      ->capture_default_str();
  app.add_option("--resume-timeout", options.resume_timeout_seconds,
                 "How long a request waits for an instance, once one has been lost")
      ->type_name("SECONDS")
      ->capture_default_str();
  app.add_option("--https-folder", options.https_folder,
                 "Has tls.crt and tls.key, with which clients are served HTTPS");
  app.add_option("--api-keys-folder", options.api_keys_folder,
                 "Has files of bearer keys, one to a line; each request needs one");
  // As variables too, which a pod template can set.
  app.add_option("--max-connections", options.max_connections, "Clients' connections at once")
      ->envname("TANDEM_MAX_CONNECTIONS")
      ->check(CLI::Range(1, 1'000'000))
      ->capture_default_str();
  app.add_option("--max-buffered-mib", options.max_buffered_mib, "All open requests' bodies")
      ->envname("TANDEM_MAX_BUFFERED_MIB")
      ->check(CLI::Range(1, 1'000'000))
      ->capture_default_str();
  app.add_option("--client-timeout", options.client_timeout_seconds,
                 "How long a client has to send a body, or to take a part of an answer")
      ->envname("TANDEM_CLIENT_TIMEOUT")
      ->type_name("SECONDS")
      ->check(CLI::Range(1, 3600))
      ->capture_default_str();
  tandem::AddServerFlags(app, options.server);

  app.footer(R"(The operator and `tandem up` start it. By hand, in front of two agents:
  tandem-router --deployment default/chat --instances 127.0.0.1:8470 127.0.0.1:8480)");
  if (const auto exit_code = tandem::ParseCommandLine(app, argc, argv)) {
    return *exit_code;
  }
  tandem::log::Init("router");
  tandem::router::Run(options);
}
