#include <iostream>
#include <string>

#include "common/command_line.h"
#include "common/exit_code.h"
#include "operator/cli/commands.h"

int main(int argc, char** argv) {
  CLI::App app("Checks, renders and runs PDDeployments.", "tandem");
  app.require_subcommand(0, 1);

  std::string file;
  const auto add_command = [&](const std::string& name, const std::string& description) {
    CLI::App* command = app.add_subcommand(name, description);
    command->add_option("-f,--filename", file, "A YAML or JSON manifest, or - for standard input")
        ->type_name("FILE")
        ->required();
    return command;
  };
  const CLI::App* validate = add_command("validate", "Report every mistake in a manifest");
  const CLI::App* render = add_command("render", "Print the objects that the operator creates");
  CLI::App* up = add_command("up", "Serve a manifest on this machine, with no cluster");
  tandem::cli::UpOptions up_options;
  up->add_option("--port", up_options.port, "The port on 127.0.0.1; 0 picks a free one")
      ->check(CLI::Range(0, 65535))
      ->capture_default_str();
  up->add_flag("-v,--verbose", up_options.verbose, "Show the agents' and the router's logs");

  if (const auto exit_code = tandem::ParseCommandLine(app, argc, argv)) {
    return *exit_code;
  }
  if (validate->parsed()) {
    return tandem::cli::Validate(file);
  }
  if (render->parsed()) {
    return tandem::cli::RenderObjects(file);
  }
  if (up->parsed()) {
    return tandem::cli::Up(file, up_options);
  }
  std::cerr << app.help();
  return tandem::kExitUsage;
}
