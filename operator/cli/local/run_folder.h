#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/clock.h"
#include "common/result.h"
#include "common/unique_fd.h"

// How other commands find a `tandem up`. Each run has a folder in the user's runtime folder, and
// holds a lock on it, which the kernel frees however the run ends. A pid could be another's by
// then.
namespace tandem::cli {

// TANDEM_RUNTIME_DIR, or else XDG_RUNTIME_DIR/tandem, or else /tmp/tandem-UID.
std::string RuntimeFolder();

// The run's own side. It removes the folder.
class RunFolder {
 public:
  // Also clears away the folders of runs that were killed. Fails if others can write to `parent`.
  static Result<RunFolder> Create(const std::string& parent);

  RunFolder(RunFolder&& other) noexcept = default;
  RunFolder& operator=(RunFolder&&) = delete;
  ~RunFolder();

  // The run can be found from the first call on.
  Status Publish(const std::string& state);

  // Makes PodInfoIn lead to `folder`.
  [[nodiscard]] Status LinkPodInfo(const std::string& folder) const;

  [[nodiscard]] bool IsAskedToResume() const;
  void ConfirmResume() const;

 private:
  RunFolder(std::string path, UniqueFd lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  std::string path_;
  UniqueFd lock_;
  std::string published_;
};

struct FoundRun {
  std::string folder;
  // What it last published.
  std::string state;
};

// The runs that live. Fails if others can write to `parent`.
Result<std::vector<FoundRun>> FindRuns(const std::string& parent);

// Has a folder for each instance, which stands in for its leader's annotations.
std::string PodInfoIn(const std::string& folder);

Status Annotate(const std::string& info_folder, std::string_view annotation,
                const std::string& value);

// Returns once the run has confirmed it. At the deadline the request is withdrawn.
Status AskToResume(const std::string& folder, TimePoint deadline);

}  // namespace tandem::cli
