#include "offline/generation.h"

#include <fmt/core.h>

#include "common/text.h"
#include "offline/batch.h"

namespace tandem::offline {
namespace {

// A failed request is often the first sign of a failed rank, whose name follows.
constexpr auto kVerdictPatience = std::chrono::seconds(2);
// How long a slow reader of the output may keep us from the ranks, and from ending after a failure.
constexpr auto kWritePatience = std::chrono::milliseconds(200);
constexpr auto kLastWritePatience = std::chrono::seconds(2);

class Generation {
 public:
  Generation(const LineDefaults& defaults, Files& files, Ranks& ranks, Console& console)
      : defaults_(defaults), files_(files), ranks_(ranks), console_(console) {}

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
      return Complete(line, defaults_, serve, stop);
    };
    Batch batch(files_.lines, work, Wake);
    batch.Start(ranks_.leader()->capacity().slots);
    Outcome outcome = Follow(batch);
    // What is complete is worth keeping, whatever has happened.
    std::ignore = Write(batch.Stop(), kLastWritePatience);
    return outcome;
  }

  [[nodiscard]] size_t mistakes() const { return mistakes_; }

 private:
  Outcome Follow(Batch& batch) {
    std::optional<TimePoint> verdict_deadline;
    while (files_.output.lines_written() < files_.lines.size()) {
      if (Outcome failure = ranks_.Tend()) {
        return failure;
      }
      const auto done = files_.output.is_behind() ? std::vector<Batch::Done>() : batch.Take();
      if (const Status written = Write(done, kWritePatience); !written.ok()) {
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

  Status Write(const std::vector<Batch::Done>& batch, Duration patience) {
    for (const Batch::Done& done : batch) {
      const std::string& mistake = done.completion.mistake;
      if (!mistake.empty()) {
        console_.Print(
            fmt::format("line {}: {}\n", done.line_number, EscapeControls(ToValidUtf8(mistake))));
        ++mistakes_;
      }
      files_.output.AddLine(done.completion.record);
    }
    if (files_.output.is_behind()) {
      // The output may be on the same terminal.
      console_.EraseProgress();
    }
    return files_.output.Flush(After(patience));
  }

  [[nodiscard]] double LoadProgress() const {
    double total = 0;
    for (const agent::RankHealth& rank : ranks_.health().ranks) {
      total += rank.state == agent::RankState::kReady ? 1 : rank.load_progress;
    }
    return total / std::max<size_t>(1, ranks_.health().ranks.size());
  }

  const LineDefaults& defaults_;
  Files& files_;
  Ranks& ranks_;
  Console& console_;
  size_t mistakes_ = 0;
};

}  // namespace

Outcome Lead(const LineDefaults& defaults, Files& files, Ranks& ranks, Console& console) {
  Generation generation(defaults, files, ranks, console);
  Outcome failure = generation.Run();
  const size_t written = files.output.lines_written();
  if (failure) {
    ranks.Abandon(*failure);
    if (written > 0) {
      failure->message += fmt::format("; {} of {} lines are written", written, files.lines.size());
    }
    return failure;
  }
  if (generation.mistakes() > 0) {
    return Failure{kExitFailure, fmt::format("{} of {} lines could not be completed",
                                             generation.mistakes(), written)};
  }
  console.Print(fmt::format("Lines completed: {}\n", written));
  return std::nullopt;
}

}  // namespace tandem::offline
