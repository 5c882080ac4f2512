#include "offline/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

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

Status OutputFile::Write(std::string_view text) {
  if (std::exchange(must_empty_, false) && ftruncate(file_.get(), 0) != 0) {
    return ErrnoError("cannot write " + name_);
  }
  while (!text.empty()) {
    const ssize_t count = write(file_.get(), text.data(), text.size());
    if (count < 0 && errno != EINTR) {
      return ErrnoError("cannot write " + name_);
    }
    text.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return {};
}

}  // namespace tandem::offline
