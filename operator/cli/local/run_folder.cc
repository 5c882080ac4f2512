#include "operator/cli/local/run_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

#include "common/files.h"
#include "operator/render/pod_info.h"

namespace tandem::cli {
namespace {

constexpr const char* kRunPrefix = "tandem-run-";
constexpr const char* kStateFile = "/state.json";
constexpr const char* kResumeFile = "/resume";
constexpr std::size_t kMaxStateBytes = 16 << 20;
constexpr auto kConfirmationInterval = std::chrono::milliseconds(20);

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool Exists(const std::string& path) {
  return access(path.c_str(), F_OK) == 0;
}

// Whoever could write there could make us show, or ask for, whatever they liked.
Status CheckIsPrivate(const std::string& folder) {
  struct stat info {};
  if (lstat(folder.c_str(), &info) != 0) {
    return ErrnoError(folder);
  }
  const char* flaw = nullptr;
  if (info.st_uid != geteuid()) {
    flaw = "belongs to another user";
  } else if (!S_ISDIR(info.st_mode)) {
    flaw = "is a link or a file, not a folder";
  } else if ((info.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    flaw = "can be written by other users";
  } else {
    return {};
  }
  return Error{Code::kPermissionDenied,
               fmt::format("{} {}; set TANDEM_RUNTIME_DIR to a folder of your own", folder, flaw)};
}

UniqueFd OpenFolder(const std::string& path) {
  return UniqueFd(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

bool IsLocked(const std::string& folder) {
  const UniqueFd opened = OpenFolder(folder);
  return opened.valid() && flock(opened.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

// A run publishes only once it has its lock, so one of these without a lock is dead.
std::vector<std::string> PublishedFolders(const std::string& parent) {
  std::vector<std::string> folders;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(parent, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::filesystem::path& path = entry->path();
    if (path.filename().string().starts_with(kRunPrefix) && Exists(path.string() + kStateFile)) {
      folders.push_back(path);
    }
  }
  return folders;
}

void Remove(const std::string& folder) {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
}

}  // namespace

std::string RuntimeFolder() {
  if (std::string chosen = Variable("TANDEM_RUNTIME_DIR"); !chosen.empty()) {
    return chosen;
  }
  // After su, the variable may still name the first user's.
  const std::string session = Variable("XDG_RUNTIME_DIR");
  return CheckIsPrivate(session).ok() ? session + "/tandem"
                                      : fmt::format("/tmp/tandem-{}", geteuid());
}

Result<RunFolder> RunFolder::Create(const std::string& parent) {
  if (mkdir(parent.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    return ErrnoError("cannot make " + parent);
  }
  TANDEM_RETURN_IF_ERROR(CheckIsPrivate(parent));
  for (const std::string& folder : PublishedFolders(parent)) {
    if (!IsLocked(folder)) {
      Remove(folder);
    }
  }
  std::string path = fmt::format("{}/{}XXXXXX", parent, kRunPrefix);
  if (mkdtemp(path.data()) == nullptr) {
    return ErrnoError("cannot make a folder in " + parent);
  }
  UniqueFd lock = OpenFolder(path);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    const Error error = ErrnoError("cannot lock " + path);
    Remove(path);
    return error;
  }
  return RunFolder(std::move(path), std::move(lock));
}

RunFolder::~RunFolder() {
  if (lock_.valid()) {
    Remove(path_);
  }
}

Status RunFolder::Publish(const std::string& state) {
  if (state != published_) {
    TANDEM_RETURN_IF_ERROR(WriteFileAtomically(path_ + kStateFile, state));
    published_ = state;
  }
  return {};
}

Status RunFolder::LinkPodInfo(const std::string& folder) const {
  const std::string link = PodInfoIn(path_);
  std::error_code ignored;
  if (symlink(std::filesystem::absolute(folder, ignored).c_str(), link.c_str()) != 0) {
    return ErrnoError("cannot make " + link);
  }
  return {};
}

bool RunFolder::IsAskedToResume() const {
  return Exists(path_ + kResumeFile);
}

void RunFolder::ConfirmResume() const {
  unlink((path_ + kResumeFile).c_str());
}

Result<std::vector<FoundRun>> FindRuns(const std::string& parent) {
  std::vector<FoundRun> runs;
  if (const Status usable = CheckIsPrivate(parent); !usable.ok()) {
    if (usable.error().code == Code::kNotFound) {
      return runs;
    }
    return usable.error();
  }
  for (const std::string& folder : PublishedFolders(parent)) {
    if (!IsLocked(folder)) {
      continue;
    }
    Result<std::string> state = ReadFile(folder + kStateFile, kMaxStateBytes);
    if (state.ok()) {
      runs.push_back({folder, *std::move(state)});
    } else if (state.error().code != Code::kNotFound) {
      return state.error();
    }
  }
  return runs;
}

std::string PodInfoIn(const std::string& folder) {
  return folder + "/pod-info";
}

Status Annotate(const std::string& info_folder, std::string_view annotation,
                const std::string& value) {
  std::error_code reported_below;
  std::filesystem::create_directories(info_folder, reported_below);
  return WriteFileAtomically(fmt::format("{}/{}", info_folder, render::FileOf(annotation)), value);
}

Status AskToResume(const std::string& folder, TimePoint deadline) {
  const std::string request = folder + kResumeFile;
  TANDEM_RETURN_IF_ERROR(WriteFileAtomically(request, ""));
  while (Exists(request) && IsLocked(folder) && Now() < deadline) {
    std::this_thread::sleep_for(kConfirmationInterval);
  }
  if (!IsLocked(folder)) {
    return Error{Code::kUnavailable, "it has ended"};
  }
  if (unlink(request.c_str()) == 0) {
    return Error{Code::kDeadlineExceeded, "it does not answer; is it suspended?"};
  }
  return {};
}

}  // namespace tandem::cli
