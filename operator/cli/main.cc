#include <cstdlib>
#include <iostream>
#include <string>

#include "common/command_line.h"
#include "common/exit_code.h"
#include "operator/cli/commands.h"

namespace {

void AddTargetFlags(CLI::App& command, tandem::cli::Target& target) {
  command.add_option("-n,--namespace", target.namespace_name, "Default: the context's")
      ->type_name("NAME");
  CLI::Option* local =
      command.add_flag("--local", target.local, "Address your `tandem up`, not a cluster");
  command.add_option("--context", target.context, "The kubeconfig context to use")
      ->type_name("NAME")
      ->excludes(local);
  command
      .add_option("--kubeconfig", target.kubeconfig,
                  "Default: KUBECONFIG, then the pod's service account, then ~/.kube/config")
      ->type_name("FILE")
      ->excludes(local);
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Checks, renders, runs and watches PDDeployments.", "tandem");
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

  tandem::cli::Target target;
  CLI::App* status = app.add_subcommand("status", "Show instances, ranks and their failures");
  tandem::cli::StatusOptions status_options;
  status->add_option("name", target.name, "A PDDeployment; default: all")->type_name("NAME");
  status->add_flag("-w,--watch", status_options.watch, "Go on, and show each change");
  status->add_option("-o,--output", status_options.output, "The format")
      ->check(CLI::IsMember({"text", "json"}))
      ->capture_default_str();
  AddTargetFlags(*status, target);

  CLI::App* resume = app.add_subcommand("resume", "Retry the instances that are held");
  resume->add_option("name", target.name, "A PDDeployment")->type_name("NAME")->required();
  AddTargetFlags(*resume, target);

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
  if (status->parsed() || resume->parsed()) {
    // Static destructors would wait for any DNS look-up that the HTTP library still has under way.
    std::quick_exit(status->parsed() ? tandem::cli::ShowStatus(target, status_options)
                                     : tandem::cli::Resume(target));
  }
  std::cerr << app.help();
  return tandem::kExitUsage;
}
