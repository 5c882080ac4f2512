#include "common/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>

#include <array>
#include <climits>
#include <filesystem>

#include "common/unique_fd.h"

namespace tandem {
namespace {

Status WriteNewFile(const std::string& path, std::string_view content) {
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  if (!file.valid()) {
    return ErrnoError(path);
  }
  while (!content.empty()) {
    const ssize_t written = write(file.get(), content.data(), content.size());
    if (written < 0) {
      return ErrnoError(path);
    }
    content.remove_prefix(written);
  }
  return {};
}

}  // namespace

Result<std::string> ReadFile(const std::string& path, size_t max_bytes) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) {
    return ErrnoError(path);
  }
  return ReadToEnd(file.get(), path, max_bytes);
}

Result<std::string> ReadToEnd(int fd, std::string_view name, size_t max_bytes) {
  std::string content;
  std::array<char, 16384> buffer{};
  while (content.size() <= max_bytes) {
    const ssize_t count = read(fd, buffer.data(), buffer.size());
    if (count == 0) {
      return content;
    }
    if (count > 0) {
      content.append(buffer.data(), count);
    } else if (errno != EINTR) {
      return ErrnoError(name);
    }
  }
  return Error{Code::kOutOfRange,
               fmt::format("{}: larger than the limit of {} bytes", name, max_bytes)};
}

Status WriteFileAtomically(const std::string& path, std::string_view content) {
  const std::string draft = fmt::format("{}.{}.tmp", path, getpid());
  Status status = WriteNewFile(draft, content);
  if (status.ok() && rename(draft.c_str(), path.c_str()) != 0) {
    status = ErrnoError(path);
  }
  if (!status.ok()) {
    unlink(draft.c_str());
  }
  return status;
}

std::string FileStamp(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return "";
  }
  return fmt::format("{} {} {}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec);
}

bool WaitForFd(int fd, short events, TimePoint deadline) {
  pollfd watched{.fd = fd, .events = events, .revents = 0};
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(TimeUntil(deadline));
    const int ready = poll(&watched, 1, std::min<int64_t>(left.count(), INT_MAX));
    if (ready >= 0 || errno != EINTR) {
      return ready > 0;
    }
  }
}

std::string SiblingProgram(const std::string& name) {
  std::error_code error;
  const auto sibling = std::filesystem::read_symlink("/proc/self/exe", error).parent_path() / name;
  return !error && access(sibling.c_str(), X_OK) == 0 ? sibling.string() : name;
}

}  // namespace tandem
