#include "offline/run.h"

#include <fmt/core.h>

#include <cstdlib>
#include <future>
#include <thread>

#include "agent/executor/cpu_count.h"
#include "agent/worker/rank.h"
#include "common/text.h"
#include "offline/generation.h"
#include "offline/model.h"

namespace tandem::offline {
namespace {

// Each of a launcher's processes has its own path, and may need long to get the file. So they meet
// first, and each rank then waits for its process's. An empty one means that there will be none.
agent::RankMain RankOnModelAt(std::shared_future<std::string> path, worker::BackendLoader load) {
  const worker::BackendLoader load_own =
      [path = std::move(path), load = std::move(load)](
          v1::LoadModel settings,
          const worker::RankContext& rank) -> Result<std::unique_ptr<worker::Backend>> {
    if (path.get().empty()) {
      return Error{Code::kUnavailable, "the model could not be prepared"};
    }
    settings.set_path(path.get());
    return load(settings, rank);
  };
  return [load_own](int segment, const std::vector<int>& links) {
    return worker::ServeRank(load_own, {segment, links});
  };
}

Result<Layout> PlanHere(const Options& options, const agent::RankMain& in_process) {
  TANDEM_ASSIGN_OR_RETURN(const std::optional<LauncherPlace> launcher, FindLauncher(std::getenv));
  const int cpus = static_cast<int>(std::thread::hardware_concurrency());
  const int allowed = std::min(cpus, agent::CgroupCpuLimit(agent::kCgroupRoot).value_or(cpus));
  const Machine machine = {.usable_cpus = static_cast<uint32_t>(agent::UsableCpuCount()),
                           .cpus = static_cast<uint32_t>(allowed),
                           .environment = agent::OwnEnvironment()};
  TANDEM_ASSIGN_OR_RETURN(Layout layout, PlanLayout(options, launcher, machine, in_process));
  // Now, because adding a variable is not safe once there are threads.
  if (const agent::Placement& placement = layout.placements.front(); placement.in_process) {
    for (const auto& [name, value] : placement.environment) {
      setenv(name.c_str(), value.c_str(), /*replace=*/1);
    }
    if (options.device_variable.empty()) {
      setenv("GGML_DISABLE_VULKAN", "1", /*replace=*/1);
    }
  }
  return layout;
}

Result<Files> OpenFiles(const Options& options) {
  TANDEM_ASSIGN_OR_RETURN(std::vector<Line> lines, ReadPromptFile(options.input));
  if (lines.empty()) {
    return Error{Code::kInvalidArgument, "the input holds no prompts"};
  }
  TANDEM_ASSIGN_OR_RETURN(OutputFile output, OutputFile::Open(options.output, options.input));
  return Files{std::move(lines), std::move(output)};
}

Outcome FollowLeader(Ranks& ranks) {
  Outcome failure;
  while (!failure && !ranks.health().drain_requested) {
    failure = ranks.Tend();
  }
  return failure;
}

Outcome Generate(const Options& options, Layout layout, std::promise<std::string>& model_path,
                 Console& console) {
  std::optional<Files> files;
  if (layout.pod.index == 0) {
    Result<Files> opened = OpenFiles(options);
    if (!opened.ok()) {
      return Fail(opened.error());
    }
    files = *std::move(opened);
  }
  const SignalWaiter signals({SIGINT, SIGTERM, SIGCHLD});
  const bool is_launched = layout.listen.has_value();
  std::string path;
  const auto pause = [&] { return Pause(signals); };
  if (Outcome failure = is_launched ? Outcome() : PrepareModel(options.model, pause, path)) {
    return failure;
  }
  layout.config.mutable_model()->set_path(is_launched ? "the model" : path);
  Ranks ranks(std::move(layout), signals);
  if (const Status started = ranks.Start(); !started.ok()) {
    return Fail(started.error());
  }
  const auto tend = [&] { return ranks.Tend(); };
  Outcome failure = is_launched ? PrepareModel(options.model, tend, path) : Outcome();
  model_path.set_value(failure ? "" : path);
  if (failure) {
    ranks.Abandon(*failure);
    return failure;
  }
  return files ? Lead(options.defaults, *files, ranks, console) : FollowLeader(ranks);
}

}  // namespace

int Run(const Options& options, const worker::BackendLoader& load_backend) {
  Console console;
  std::promise<std::string> model_path;
  const Result<Layout> layout =
      PlanHere(options, RankOnModelAt(model_path.get_future(), load_backend));
  const Outcome failure = layout.ok() ? Generate(options, *layout, model_path, console)
                                      : Failure{kExitUsage, layout.error().message};
  if (!failure) {
    return kExitOk;
  }
  const std::string rank =
      layout.ok() && layout->listen ? fmt::format(" (rank {})", layout->pod.index) : "";
  console.Print(
      fmt::format("tandem-worker generate{}: {}\n", rank, EscapeControls(failure->message)));
  return failure->exit_code;
}

}  // namespace tandem::offline
