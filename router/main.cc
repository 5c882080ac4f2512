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
  tandem::AddServerFlags(app, options.server);

  if (const auto exit_code = tandem::ParseCommandLine(app, argc, argv)) {
    return *exit_code;
  }
  tandem::log::Init("router");
  tandem::router::Run(options);
}
