#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <string>

#include "common/command_line.h"
#include "common/exit_code.h"
#include "operator/cli/commands.h"
#include "operator/cli/help.h"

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

// The commands that address running deployments, with what their flags fill in.
class TargetCommands {
 public:
  explicit TargetCommands(CLI::App& app) : app_(app) {
    CLI::App& status = Add("status", "Show instances, ranks and their failures",
                           [this] { return ShowStatus(target_, status_); });
    status.get_option("name")->required(false)->description("A PDDeployment; default: all");
    status.add_flag("-w,--watch", status_.watch, "Go on, and show each change");
    status.add_option("-o,--output", status_.output, "The format")
        ->check(CLI::IsMember({"text", "json"}))
        ->capture_default_str();

    Add("resume", "Retry the instances that are held", [this] { return Resume(target_); });

    Add("reload", "Unload and load the model, one instance at a time",
        [this] { return Reload(target_, reload_timeout_); })
        .add_option("--timeout", reload_timeout_, "Seconds to wait for each instance")
        ->check(CLI::Range(1, 86400))
        ->capture_default_str();

    CLI::App& profile = Add("profile", "Record every rank's steps, waits and transfers",
                            [this] { return Profile(target_, profile_); });
    profile.add_option("-s,--seconds", profile_.seconds, "For how long")
        ->check(CLI::Range(0.01, 60.0))
        ->capture_default_str();
    profile.add_option("-o,--output", profile_.output, "The trace; default: NAME-trace.json")
        ->type_name("FILE");

    Add("log-level", "Change how much the ranks log",
        [this] { return SetLogLevel(target_, level_); })
        .add_option("level", level_, "The lowest level that is shown")
        ->check(CLI::IsMember({"debug", "info", "warn", "error"}))
        ->required();
  }

  // Returns only if none of them was chosen.
  void RunChosen() const {
    for (const auto& [command, run] : runs_) {
      if (command->parsed()) {
        // Static destructors would wait for any DNS look-up that the HTTP library has under way.
        std::quick_exit(run());
      }
    }
  }

 private:
  CLI::App& Add(const std::string& name, const std::string& description, std::function<int()> run) {
    CLI::App& command = *app_.add_subcommand(name, description);
    command.add_option("name", target_.name, "A PDDeployment")->type_name("NAME")->required();
    AddTargetFlags(command, target_);
    runs_[&command] = std::move(run);
    return command;
  }

  CLI::App& app_;
  std::map<const CLI::App*, std::function<int()>> runs_;
  tandem::cli::Target target_;
  tandem::cli::StatusOptions status_;
  tandem::cli::ProfileOptions profile_;
  int reload_timeout_ = 3600;
  std::string level_;
};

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
  up->add_option("--secrets", up_options.secrets_folder,
                 "Has a folder of files for each Secret that the manifest names")
      ->type_name("FOLDER");
  up->add_flag("-v,--verbose", up_options.verbose, "Show the agents' and the router's logs");

  TargetCommands target_commands(app);

  app.footer(tandem::cli::OverviewFooter());
  for (CLI::App* command : app.get_subcommands(/*filter=*/nullptr)) {
    command->footer(tandem::cli::ExamplesOf(command->get_name()));
  }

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
  target_commands.RunChosen();
  std::cerr << app.help();
  return tandem::kExitUsage;
}
