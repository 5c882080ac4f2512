#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdlib>
#include <stop_token>
#include <thread>

#include "common/command_line.h"
#include "common/exit_code.h"
#include "common/log.h"
#include "common/signals.h"
#include "operator/api/names.h"
#include "operator/reconcile/run.h"
#include "operator/scenes/load.h"

namespace tandem {
namespace {

[[noreturn]] void RunUntilSignalled(const reconcile::Options& options) {
  const SignalWaiter signals({SIGINT, SIGTERM});
  std::stop_source stop;
  std::thread([&] {
    while (!signals.WaitUntil(After(std::chrono::hours(1)))) {
    }
    log::Info("stopping");
    stop.request_stop();
  }).detach();

  const Status ran = reconcile::Run(options, stop.get_token());
  const bool failed = !ran.ok() && !stop.stop_requested();
  if (failed) {
    log::Error("{}", ran.error().message);
  }
  // Static destructors would wait for any DNS look-up that the HTTP library still has under way.
  std::quick_exit(failed ? kExitFailure : kExitOk);
}

CLI::Validator NameCheck(bool (*is_valid)(std::string_view), const std::string& what) {
  const auto check = [=](const std::string& text) {
    return is_valid(text) ? std::string() : fmt::format("\"{}\" cannot name {}", text, what);
  };
  return {check, ""};
}

void AddScopeFlags(CLI::App& app, reconcile::Options& options) {
  const CLI::Validator is_namespace = NameCheck(api::IsDnsLabel, "a namespace");
  app.add_option("--namespace", options.namespace_name, "Work in this namespace only")
      ->type_name("NAME")
      ->check(is_namespace);
  app.add_flag("--no-chip-faults", options.ignores_chip_faults,
               "Do not read NPU faults from the ConfigMaps in kube-system");
  CLI::Option* lease =
      app.add_option("--lease", options.lease.name, "Elect a leader, through this Lease")
          ->type_name("NAME")
          ->check(NameCheck(api::IsDnsSubdomain, "a Lease"));
  app.add_option("--lease-namespace", options.lease.namespace_name,
                 "Default: the pod's namespace, or the kubeconfig context's")
      ->type_name("NAME")
      ->check(is_namespace)
      ->needs(lease);
  app.add_option("--lease-seconds", options.lease_seconds, "How long a dead leader is waited for")
      ->check(CLI::Range(5, 600))
      ->needs(lease);
}

int Main(int argc, char** argv) {
  reconcile::Options options{.cluster = kube::SourcesFromEnvironment()};
  options.probe_address = {"", 8471};

  CLI::App app("Runs the PDDeployments of a Kubernetes cluster.", "tandem-operator");
  app.option_defaults()->always_capture_default();
  app.footer(R"(The Helm chart runs it. To run it outside the cluster instead:
  tandem-operator --kubeconfig ~/.kube/config --namespace team-a --image localhost/tandem:dev)");
  app.add_option("--kubeconfig", options.cluster.kubeconfig,
                 "Default: KUBECONFIG, then the pod's service account, then ~/.kube/config")
      ->type_name("FILE");
  app.add_option("--context", options.cluster.context, "The kubeconfig context to use")
      ->type_name("NAME");
  app.add_option("--image", options.render.image, "Tandem's own image, for the pods it creates")
      ->type_name("IMAGE")
      ->check([](const std::string& image) { return image.empty() ? "is empty" : ""; });
  app.add_option("--image-pull-policy", options.render.image_pull_policy, "For that image")
      ->check(CLI::IsMember({"Always", "IfNotPresent", "Never"}));
  std::vector<std::string> scene_paths;
  app.add_option("--scenes", scene_paths, "A file or folder of custom scenes; may be repeated")
      ->type_name("PATH");
  AddAddressFlag(app, "--probe-listen", options.probe_address,
                 "Where /healthz, /readyz and /metrics are served");
  AddScopeFlags(app, options);
  if (const auto exit_code = ParseCommandLine(app, argc, argv)) {
    return *exit_code;
  }
  log::Init("operator");
  const Result<api::Scenes> loaded = scenes::Load(scene_paths);
  if (!loaded.ok()) {
    log::Error("{}", loaded.error().message);
    return kExitFailure;
  }
  options.scenes = *loaded;
  RunUntilSignalled(options);
}

}  // namespace
}  // namespace tandem

int main(int argc, char** argv) {
  return tandem::Main(argc, argv);
}
