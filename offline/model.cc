#include "offline/model.h"

#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "common/files.h"
#include "common/process.h"
#include "common/scratch_folder.h"

namespace tandem::offline {
namespace {

constexpr auto kStopTimeout = std::chrono::seconds(5);

}  // namespace

Outcome PrepareModel(const std::string& source, const std::function<Outcome()>& pause,
                     std::string& path) {
  std::error_code error;
  if (source.ends_with(".gguf") && !source.starts_with("hf://")) {
    path = std::filesystem::absolute(source, error);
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
    if (Outcome failure = pause()) {
      // SIGINT lets it remove its half-written files.
      process->Stop(SIGINT, kStopTimeout);
      return failure;
    }
  }
  path = std::filesystem::read_symlink(link, error);
  if (status->code != kExitOk || error) {
    return Failure{status->code == kExitBadModel ? kExitBadModel : kExitFailure,
                   "the model could not be prepared"};
  }
  return std::nullopt;
}

}  // namespace tandem::offline
