#include <CLI/CLI.hpp>

#include "agent/install.h"
#include "agent/run.h"
#include "common/command_line.h"
#include "common/exit_code.h"
#include "common/log.h"

namespace {

void AddExternalEngineFlags(CLI::App& run, tandem::agent::PodIdentity& pod) {
  CLI::App& flags = *run.add_option_group("MindIE and vLLM");
  flags.add_option("--pod-ip", pod.ip, "The address on which the engine's servers listen");
  flags.add_option("--host-ip", pod.host_ip, "The node's address; by default the pod's");
  const auto store_peers = [&pod](const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      pod.peers.push_back(tandem::ParseAddressFlag("--peers", name));
    }
  };
  flags.add_option_function<std::vector<std::string>>(
      "--peers", store_peers, "HOST:PORT of the instances' leaders, with which MindIE links");
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Runs one pod of a prefill or decode instance of a PDDeployment.", "tandem-agent");
  app.require_subcommand(1);
  // The flags may come from an operator of a later release.
  app.failure_message([](const CLI::App* failed, const CLI::Error& error) {
    return fmt::format("tandem-agent {}: {}", tandem::Version(),
                       CLI::FailureMessage::simple(failed, error));
  });

  tandem::agent::RunOptions options{.server = {.listen = {"", 8470}}};
  CLI::App& run = *app.add_subcommand("run", "Launch the pod's ranks and serve");
  run.add_option("--config", options.config_file, "The configuration that the operator rendered")
      ->required();
  run.add_option("--instance", options.pod.instance, "This instance's name")->required();
  run.add_option("--pod-index", options.pod.index, "Which of the instance's pods this is; 0 leads");
  tandem::AddAddressFlag(run, "--leader", options.pod.leader, "Where a follower finds pod 0");
  run.add_option("--pod-info", options.pod.info_folder, "The folder of the pod's annotations");
  AddExternalEngineFlags(run, options.pod);
  tandem::AddServerFlags(run, options.server);

  std::string folder;
  CLI::App& install =
      *app.add_subcommand("install", "Copy the agent and its libraries, to run in any image");
  install.add_option("folder", folder, "Where to put them")->required();

  app.footer("The operator and `tandem up` start it. `tandem render` shows a pod's command.");
  if (const auto exit_code = tandem::ParseCommandLine(app, argc, argv)) {
    return *exit_code;
  }
  tandem::log::Init("agent");
  if (run) {
    return tandem::agent::Run(options);
  }
  if (const tandem::Status status = tandem::agent::InstallSelf(folder); !status.ok()) {
    tandem::log::Error("{}", status.error().message);
    return tandem::kExitFailure;
  }
  return tandem::kExitOk;
}
