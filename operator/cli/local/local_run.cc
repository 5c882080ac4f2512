#include "operator/cli/local/local_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <iostream>

#include "common/exit_code.h"
#include "common/files.h"
#include "common/launcher.h"
#include "operator/cli/local/local_instance.h"
#include "operator/cli/local/preflight.h"
#include "operator/cli/local/run_folder.h"
#include "operator/cli/status/report_json.h"
#include "operator/cli/status/report_text.h"
#include "operator/render/launch.h"
#include "operator/render/render.h"
#include "operator/render/services.h"

namespace tandem::cli {
namespace {

constexpr auto kPublishInterval = std::chrono::milliseconds(200);

Ending Failure(const Error& error) {
  return {kExitFailure, error.message};
}

Result<RunFolder> MakeRunFolder(const ScratchFolder& scratch) {
  TANDEM_ASSIGN_OR_RETURN(RunFolder folder, RunFolder::Create(RuntimeFolder()));
  TANDEM_RETURN_IF_ERROR(folder.LinkPodInfo(scratch.PathOf(kPodInfoFolder)));
  return folder;
}

// The stages of `tandem up`, in order.
class LocalRun {
 public:
  LocalRun(const RunContext& context, const ManifestFile& manifest)
      : context_(context),
        spec_(context.deployment.spec),
        folder_(MakeRunFolder(context.scratch)),
        adapters_(context.deployment, manifest, context.console),
        router_("router-0", context) {
    for (const api::Role role : api::kEngineRoles) {
      for (int index = 0; index < api::PodsOf(spec_, role).replicas; ++index) {
        instances_.emplace_back(role, index, context);
      }
    }
  }

  Interruption Start(std::uint16_t port) {
    stage_ = "preparing the model";
    Publish();
    if (auto ending = PrepareModel()) {
      return ending;
    }
    stage_.clear();
    if (const Status ordered = OrderAdapters(); !ordered.ok()) {
      return Failure(ordered.error());
    }
    for (const api::Role role : api::kEngineRoles) {
      if (auto ending = StartAgents(role)) {
        return ending;
      }
    }
    if (auto ending = WaitForModel()) {
      return ending;
    }
    return StartRouter(port);
  }

  Ending Serve() {
    url_ = fmt::format("{}://{}/v1", render::RouterScheme(spec_), router_.address().ToString());
    Publish();
    context_.console.Print(
        fmt::format("Serving \"{}\". Press Ctrl-C to stop.\n", spec_.model.name));
    std::cout << url_ << '\n' << std::flush;
    while (true) {
      if (auto ending = context_.supervisor.Tick()) {
        ending->exit_code = kExitOk;
        return *ending;
      }
      for (LocalInstance& instance : instances_) {
        instance.Supervise();
        instance.Observe();
      }
      SuperviseRouter();
      if (const Status ordered = adapters_.Look() ? OrderAdapters() : Status(); !ordered.ok()) {
        context_.console.Print(PrintableLine(ordered.error().message));
      }
      if (folder_.ok() && folder_->IsAskedToResume()) {
        std::ranges::for_each(instances_, &LocalInstance::Resume);
        Publish();
        folder_->ConfirmResume();
      }
      PublishIfDue();
    }
  }

 private:
  Interruption PrepareModel() {
    const std::string link = context_.scratch.PathOf("model.gguf");
    Launch launch = {"prepare", "tandem-model",
                     render::PrepareArguments(spec_, spec_.model.location, link),
                     spec_.prefill.env};
    launch.env.insert(launch.env.end(), spec_.decode.env.begin(), spec_.decode.env.end());
    context_.console.Print("Preparing the model\n");
    if (auto ending = context_.supervisor.RunStep(launch)) {
      return ending;
    }
    // Errors then name a file that the user knows.
    std::error_code error;
    model_file_ = std::filesystem::read_symlink(link, error);
    if (error) {
      return Ending{kExitFailure, fmt::format("cannot follow {}: {}", link, error.message())};
    }
    return std::nullopt;
  }

  [[nodiscard]] Status OrderAdapters() const {
    for (const LocalInstance& instance : instances_) {
      TANDEM_RETURN_IF_ERROR(instance.OrderAdapters(adapters_.order()));
    }
    return {};
  }

  Interruption StartAgents(api::Role role) {
    const std::string revision = render::Render(context_.deployment, {}).revision;
    const std::string config_file =
        context_.scratch.PathOf(fmt::format("{}.json", api::RoleName(role)));
    const nlohmann::json config = render::AgentConfig(
        context_.deployment, role, revision, {model_file_, LocalAdapterFolder(spec_.model)});
    if (const Status written = WriteFileAtomically(config_file, config.dump()); !written.ok()) {
      return Failure(written.error());
    }
    for (LocalInstance& instance : instances_) {
      if (auto ending = instance.role() == role ? instance.Start(config_file) : std::nullopt) {
        return ending;
      }
      PublishIfDue();
    }
    return std::nullopt;
  }

  Interruption WaitForModel() {
    // The agents enforce the start-up timeout, on gathering and on each attempt to load, and can
    // say more when it passes.
    const auto timeout =
        std::chrono::seconds(spec_.startup_timeout_seconds + 30) * (spec_.max_restarts + 2);
    Interruption given_up;
    const auto ending = context_.supervisor.WaitFor("the model to load", timeout, [&] {
      double total = 0;
      for (LocalInstance& instance : instances_) {
        instance.Observe();
        total += instance.load_progress();
        if (const std::string why = instance.WhyFailed(); !why.empty() && !given_up) {
          given_up = Ending{kExitFailure, fmt::format("{} gave up: {}", instance.name(), why)};
        }
      }
      context_.console.ShowProgress("Loading the model",
                                    total / static_cast<double>(instances_.size()));
      PublishIfDue();
      return given_up || std::ranges::all_of(instances_, &LocalInstance::IsReady);
    });
    return ending ? ending : given_up;
  }

  Interruption StartRouter(std::uint16_t port) {
    std::vector<std::string> leaders;
    leaders.reserve(instances_.size());
    for (const LocalInstance& instance : instances_) {
      leaders.push_back(instance.address().ToString());
    }
    Launch launch = {router_.name(), "tandem-router",
                     render::RouterArguments(context_.deployment, leaders)};
    std::ranges::copy(context_.secrets.router_flags, std::back_inserter(launch.arguments));
    if (auto ending = router_.Start(launch, port, Prober::Pages::kReadiness)) {
      return ending;
    }
    return context_.supervisor.WaitFor("the router to reach the agents", kStepTimeout, [&] {
      router_.Probe();
      return router_.ready();
    });
  }

  void SuperviseRouter() {
    if (std::optional<api::AgentFailure> cause = router_.Supervise()) {
      cause->reason = "RouterDied";
      context_.failures.Record(
          {.instance = router_.name(), .pod = router_.name(), .cause = *cause});
    }
    router_.Probe();
    if (router_.ready()) {
      context_.failures.RecordRecovery(router_.name(), "");
    }
  }

  // At once after any news, so that `tandem status` agrees with what has been printed.
  void PublishIfDue() {
    if (context_.console.prints() != prints_published_ || Now() >= published_ + kPublishInterval) {
      Publish();
    }
  }

  // Serving matters more than being found, so a failure is only noted.
  void Publish() {
    published_ = Now();
    prints_published_ = context_.console.prints();
    const Status outcome = folder_.ok()
                               ? folder_->Publish(FormatJson({Report()}, JsonLayout::kOneLine))
                               : folder_.error();
    if (std::exchange(can_publish_, outcome.ok()) && !outcome.ok()) {
      context_.console.Print(
          PrintableLine("Note: other commands will not find this run: " + outcome.error().message));
    }
  }

  [[nodiscard]] DeploymentReport Report() const {
    DeploymentReport report = {.name = context_.deployment.name,
                               .namespace_name = context_.deployment.namespace_name,
                               .url = url_,
                               .pid = getpid(),
                               .routers = {router_.Report()},
                               .failures = context_.failures.failures()};
    if (!stage_.empty()) {
      report.notes.push_back(stage_);
    }
    for (const LocalInstance& instance : instances_) {
      report.instances.push_back(instance.Report());
    }
    return report;
  }

  const RunContext& context_;
  const api::Spec& spec_;
  Result<RunFolder> folder_;
  AdapterFeed adapters_;
  TimePoint published_;
  std::uint64_t prints_published_ = 0;
  bool can_publish_ = true;
  // What goes on before there are agents to ask.
  std::string stage_;
  std::string model_file_;
  std::string url_;
  std::deque<LocalInstance> instances_;
  LocalPod router_;
};

Ending Run(const api::PDDeployment& deployment, const ManifestFile& manifest,
           const UpOptions& options, Console& console) {
  for (const Status& check : {RefuseLauncher("tandem up"), CheckRunsLocally(deployment.spec),
                              CheckPortIsFree(options.port)}) {
    if (!check.ok()) {
      return Failure(check.error());
    }
  }
  for (const std::string& note : IgnoredSettings(deployment.spec)) {
    console.Print("Note: " + note + "\n");
  }
  const StopSignals signals;
  const auto scratch = ScratchFolder::Create("tandem-up");
  if (!scratch.ok()) {
    return Failure(scratch.error());
  }
  const auto secrets = LocalSecrets::Find(deployment.spec, options.secrets_folder, *scratch);
  if (!secrets.ok()) {
    return Failure(secrets.error());
  }
  Supervisor supervisor(signals, *scratch, console, options.verbose);
  FailureLog failures(console, options.verbose);
  const RunContext context = {deployment, *scratch, console, supervisor, failures, *secrets};
  LocalRun run(context, manifest);
  if (auto ending = run.Start(options.port)) {
    return *ending;
  }
  return run.Serve();
}

}  // namespace

int RunLocally(const api::PDDeployment& deployment, const ManifestFile& manifest,
               const UpOptions& options) {
  Console console;
  // Reported once the children are gone, so that it is the last thing on the screen.
  const Ending ending = Run(deployment, manifest, options, console);
  if (!ending.message.empty()) {
    console.Print("tandem up: " + ending.message + "\n");
  }
  return ending.exit_code;
}

}  // namespace tandem::cli
