#include "offline/run.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "agent/executor/cpu_count.h"
#include "common/console.h"
#include "common/exit_code.h"
#include "common/files.h"
#include "common/process.h"
#include "common/scratch_folder.h"
#include "common/text.h"
#include "offline/batch.h"
#include "offline/output_file.h"
#include "offline/ranks.h"

namespace tandem::offline {
namespace {

// Nothing means success.
using Outcome = std::optional<Failure>;

// A failed request is often the first sign of a failed rank, whose name follows.
constexpr auto kVerdictPatience = std::chrono::seconds(2);
constexpr auto kPrepareCheckInterval = std::chrono::seconds(1);
constexpr auto kPrepareStopTimeout = std::chrono::seconds(5);

Failure Fail(const Error& error) {
  return {kExitFailure, error.message};
}

// What only process 0 has.
struct Files {
  std::vector<Line> lines;
  OutputFile output;
};

// Process 0, from the loading of the model on.
class Generation {
 public:
  Generation(const Options& options, Files& files, Ranks& ranks, Console& console)
      : options_(options), files_(files), ranks_(ranks), console_(console) {}

  // A line's mistake is no failure of the run.
  Outcome Run() {
    while (ranks_.health().standing != v1::STANDING_READY) {
      if (Outcome failure = ranks_.Tend()) {
        return failure;
      }
      console_.ShowProgress("Loading the model", LoadProgress());
    }
    const Serve serve = std::bind_front(&agent::NativeLeader::ServeWhole, ranks_.leader());
    const auto work = [&](const Line& line, const std::stop_token& stop) {
      return Complete(line, options_.defaults, serve, stop);
    };
    Batch batch(files_.lines, work, Wake);
    batch.Start(ranks_.leader()->capacity().slots);
    Outcome outcome = Follow(batch);
    // What is complete is worth keeping, whatever has happened.
    std::ignore = Write(batch.Stop());
    return outcome;
  }

  [[nodiscard]] size_t written() const { return written_; }
  [[nodiscard]] size_t mistakes() const { return mistakes_; }

 private:
  Outcome Follow(Batch& batch) {
    std::optional<TimePoint> verdict_deadline;
    while (written_ < files_.lines.size()) {
      if (Outcome failure = ranks_.Tend()) {
        return failure;
      }
      if (const Status written = Write(batch.Take()); !written.ok()) {
        return Fail(written.error());
      }
      console_.ShowProgress(fmt::format("Completing {} prompts", files_.lines.size()),
                            static_cast<double>(batch.completed()) / files_.lines.size());
      if (const std::optional<Error> error = batch.error()) {
        verdict_deadline = verdict_deadline.value_or(After(kVerdictPatience));
        if (Now() >= *verdict_deadline) {
          return Fail(*error);
        }
      }
    }
    return std::nullopt;
  }

  Status Write(const std::vector<Batch::Done>& batch) {
    for (const Batch::Done& done : batch) {
      const std::string& mistake = done.completion.mistake;
      if (!mistake.empty()) {
        console_.Print(
            fmt::format("line {}: {}\n", done.line_number, EscapeControls(ToValidUtf8(mistake))));
        ++mistakes_;
      }
      // The output may be on the same terminal.
      console_.EraseProgress();
      TANDEM_RETURN_IF_ERROR(files_.output.Write(done.completion.record + "\n"));
      ++written_;
    }
    return {};
  }

  [[nodiscard]] double LoadProgress() const {
    double total = 0;
    for (const agent::RankHealth& rank : ranks_.health().ranks) {
      total += rank.state == agent::RankState::kReady ? 1 : rank.load_progress;
    }
    return total / std::max<size_t>(1, ranks_.health().ranks.size());
  }

  const Options& options_;
  Files& files_;
  Ranks& ranks_;
  Console& console_;
  size_t written_ = 0;
  size_t mistakes_ = 0;
};

Outcome Lead(const Options& options, Files& files, Ranks& ranks, Console& console) {
  Generation generation(options, files, ranks, console);
  if (Outcome failure = generation.Run()) {
    ranks.leader()->Abandon(failure->message);
    if (generation.written() > 0) {
      failure->message +=
          fmt::format("; {} of {} lines are written", generation.written(), files.lines.size());
    }
    return failure;
  }
  if (generation.mistakes() > 0) {
    return Failure{kExitFailure, fmt::format("{} of {} lines could not be completed",
                                             generation.mistakes(), files.lines.size())};
  }
  console.Print(fmt::format("Lines completed: {}\n", generation.written()));
  return std::nullopt;
}

Outcome FollowLeader(Ranks& ranks) {
  Outcome failure;
  while (!failure && !ranks.health().drain_requested) {
    failure = ranks.Tend();
  }
  return failure;
}

// Sets the path of the GGUF, which tandem-model fetches, unpacks or converts if need be.
Outcome PrepareModel(const std::string& source, const SignalWaiter& signals,
                     v1::ModelConfig& model) {
  std::error_code error;
  if (source.ends_with(".gguf") && !source.starts_with("hf://")) {
    model.set_path(std::filesystem::absolute(source, error));
    return std::nullopt;
  }
  const Result<ScratchFolder> scratch = ScratchFolder::Create("tandem-generate");
  if (!scratch.ok()) {
    return Fail(scratch.error());
  }
  const std::string link = scratch->PathOf("model.gguf");
  Result<ChildProcess> process = ChildProcess::Spawn(
      {.command = {SiblingProgram("tandem-model"), "prepare", "--link=" + link, "--", source},
       .descriptors = {{STDOUT_FILENO, STDERR_FILENO}}});
  if (!process.ok()) {
    return Fail(process.error());
  }
  std::optional<ExitStatus> status;
  while (!(status = process->Poll())) {
    const std::optional<int> signal = signals.WaitUntil(After(kPrepareCheckInterval));
    if (signal && *signal != SIGCHLD) {
      // SIGINT lets it remove its half-written files.
      process->Stop(SIGINT, kPrepareStopTimeout);
      return Failure{128 + *signal, "stopped"};
    }
  }
  model.set_path(std::filesystem::read_symlink(link, error));
  if (status->code != kExitOk || error) {
    return Failure{status->code == kExitBadModel ? kExitBadModel : kExitFailure,
                   "the model could not be prepared"};
  }
  return std::nullopt;
}

Result<Layout> PlanHere(const Options& options, const agent::RankMain& in_process) {
  TANDEM_ASSIGN_OR_RETURN(const std::optional<LauncherPlace> launcher, FindLauncher(std::getenv));
  const Machine machine = {.usable_cpus = static_cast<uint32_t>(agent::UsableCpuCount()),
                           .cpus = std::thread::hardware_concurrency(),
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

Outcome Generate(const Options& options, Layout layout, Console& console) {
  std::optional<Files> files;
  if (layout.pod.index == 0) {
    Result<Files> opened = OpenFiles(options);
    if (!opened.ok()) {
      return Fail(opened.error());
    }
    files = *std::move(opened);
  }
  const SignalWaiter signals({SIGINT, SIGTERM, SIGCHLD});
  if (Outcome failure = PrepareModel(options.model, signals, *layout.config.mutable_model())) {
    return failure;
  }
  Ranks ranks(std::move(layout), signals);
  if (const Status started = ranks.Start(); !started.ok()) {
    return Fail(started.error());
  }
  return files ? Lead(options, *files, ranks, console) : FollowLeader(ranks);
}

}  // namespace

int Run(const Options& options, const agent::RankMain& in_process) {
  Console console;
  const Result<Layout> layout = PlanHere(options, in_process);
  const Outcome failure = layout.ok() ? Generate(options, *layout, console)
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
