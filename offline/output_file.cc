#include "offline/output_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <filesystem>

#include "common/files.h"

namespace tandem::offline {

Result<OutputFile> OutputFile::Open(const std::string& path, const std::string& input) {
  if (path == "-") {
    return OutputFile(UniqueFd(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)), "standard output");
  }
  UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, DEFFILEMODE));
  if (!file.valid()) {
    return ErrnoError("cannot write " + path);
  }
  std::error_code ignored;
  OutputFile output(std::move(file), path);
  output.must_empty_ = std::filesystem::is_regular_file(path, ignored);
  if (output.must_empty_ &&
      std::filesystem::equivalent(path, input == "-" ? "/dev/stdin" : input, ignored)) {
    return Error{Code::kInvalidArgument, path + " holds the prompts; choose another --output"};
  }
  return output;
}

void OutputFile::AddLine(std::string_view line) {
  unwritten_ += line;
  unwritten_ += '\n';
}

// Others may share the descriptor, so it stays blocking. A pipe that has room takes PIPE_BUF bytes.
Status OutputFile::Flush(TimePoint deadline) {
  if (is_behind() && std::exchange(must_empty_, false) && ftruncate(file_.get(), 0) != 0) {
    return ErrnoError("cannot write " + name_);
  }
  std::string_view rest = unwritten_;
  Status status;
  while (status.ok() && !rest.empty() && WaitForFd(file_.get(), POLLOUT, deadline)) {
    const ssize_t count = write(file_.get(), rest.data(), std::min<size_t>(rest.size(), PIPE_BUF));
    if (count < 0 && errno != EINTR && errno != EAGAIN) {
      status = ErrnoError("cannot write " + name_);
    }
    const std::string_view written = rest.substr(0, std::max<ssize_t>(count, 0));
    lines_written_ += std::ranges::count(written, '\n');
    rest.remove_prefix(written.size());
  }
  unwritten_.erase(0, unwritten_.size() - rest.size());
  return status;
}

}  // namespace tandem::offline
