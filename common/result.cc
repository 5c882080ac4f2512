#include "common/result.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace tandem {
namespace {

Code CodeOfErrno(int number) {
  switch (number) {
    case ENOENT:
    case ENOTDIR:
      return Code::kNotFound;
    case EACCES:
    case EPERM:
    case EROFS:
      return Code::kPermissionDenied;
    case EEXIST:
    case EADDRINUSE:
      return Code::kAlreadyExists;
    case EISDIR:
      return Code::kInvalidArgument;
    case ENOMEM:
    case ENOSPC:
    case EMFILE:
      return Code::kResourceExhausted;
    case EPIPE:
    case ECONNRESET:
    case ECONNREFUSED:
      return Code::kUnavailable;
    default:
      return Code::kInternal;
  }
}

}  // namespace

Code CodeFromNumber(int number) {
  constexpr int kUnknown = 2;
  constexpr int kUnimplemented = 12;
  const bool in_range = number >= static_cast<int>(Code::kCancelled) &&
                        number <= static_cast<int>(Code::kUnauthenticated);
  const bool ours = in_range && number != kUnknown && number != kUnimplemented;
  return ours ? static_cast<Code>(number) : Code::kInternal;
}

Error Error::Within(std::string_view context) const {
  return {code, fmt::format("{}: {}", context, message)};
}

Error ErrnoError(std::string_view what) {
  const int number = errno;
  return Error{CodeOfErrno(number), std::generic_category().message(number)}.Within(what);
}

void Abort(std::string_view reason) {
  fmt::print(stderr, "fatal: {}\n", reason);
  std::abort();
}

}  // namespace tandem
