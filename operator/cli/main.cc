#include <iostream>
#include <string>

#include "common/command_line.h"
#include "common/exit_code.h"
#include "operator/cli/commands.h"

int main(int argc, char** argv) {
  CLI::App app("Checks, renders and runs PDDeployments.", "tandem");
  app.require_subcommand(0, 1);

  tandem::cli::Input input;
  const auto add_scenes = [&](CLI::App* command) {
    command
        ->add_option("--scenes", input.scenes, "A file or folder of custom scenes; may be repeated")
        ->type_name("PATH")
        ->allow_extra_args(false);
  };
  const auto add_command = [&](const std::string& name, const std::string& description) {
    CLI::App* command = app.add_subcommand(name, description);
    command
        ->add_option("-f,--filename", input.file,
                     "A YAML or JSON manifest, or - for standard input")
        ->type_name("FILE")
        ->required();
    command->add_option("-n,--namespace", input.namespace_name, "For objects that name none")
        ->type_name("NAME");
    add_scenes(command);
    return command;
  };
  const CLI::App* validate = add_command("validate", "Report every mistake in a manifest");

  CLI::App* render = add_command("render", "Print the objects that the operator creates");
  std::string format = "objects";
  render->add_option("--format", format, "Or the engine's settings, or a MindIE user_config.json")
      ->check(CLI::IsMember({"objects", "engine", "mindie-user-config"}))
      ->capture_default_str();
  render->add_option("--image", input.image, "Tandem's own image, as the operator has it")
      ->type_name("IMAGE");
  render->add_option("--image-pull-policy", input.image_pull_policy, "For that image")
      ->check(CLI::IsMember({"Always", "IfNotPresent", "Never"}));

  CLI::App* plan = add_command("plan", "Print the devices needed, and what an edit restarts");
  std::string old_file;
  plan->add_option("--from", old_file, "The manifest before the edit")->type_name("FILE");

  CLI::App* import = app.add_subcommand("import", "Print a MindIE deployment as a PDDeployment");
  import
      ->add_option("file,-f,--filename", input.file, "A user_config.json, or - for standard input")
      ->type_name("FILE")
      ->required();
  add_scenes(import);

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
    return tandem::cli::Validate(input);
  }
  if (render->parsed()) {
    return tandem::cli::Render(input, format);
  }
  if (plan->parsed()) {
    return tandem::cli::Plan(input, old_file);
  }
  if (import->parsed()) {
    return tandem::cli::Import(input);
  }
  if (up->parsed()) {
    return tandem::cli::Up(input, up_options);
  }
  std::cerr << app.help();
  return tandem::kExitUsage;
}
