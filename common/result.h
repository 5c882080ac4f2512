#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace tandem {

// What a caller can do about a failure. The names, numbers and meanings are gRPC's.
enum class Code {
  kCancelled = 1,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kAlreadyExists = 6,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kAborted = 10,
  kOutOfRange = 11,
  kInternal = 13,
  kUnavailable = 14,
  kDataLoss = 15,
  kUnauthenticated = 16,
};

// The code for a number from the wire; kInternal if we have none.
Code CodeFromNumber(int number);

struct Error {
  Code code = Code::kInternal;
  std::string message;

  // The same error, with "context: " before its message.
  [[nodiscard]] Error Within(std::string_view context) const;
};

// "what: <description of errno>", with the nearest code. Call it before anything can change errno.
Error ErrnoError(std::string_view what);

// Ends the process over a broken invariant. Never for bad input.
[[noreturn]] void Abort(std::string_view reason);

// A value or an error. Reading the side that is absent aborts.
template <typename T>
class [[nodiscard]] Result {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): `return value;` is the point.
  Result(T value) : state_(std::in_place_index<0>, std::move(value)) {}
  // NOLINTNEXTLINE(google-explicit-constructor): so is `return error;`.
  Result(Error error) : state_(std::in_place_index<1>, std::move(error)) {}

  [[nodiscard]] bool ok() const { return state_.index() == 0; }

  [[nodiscard]] const Error& error() const {
    if (ok()) {
      Abort("read the error of a successful result");
    }
    return std::get<1>(state_);
  }

  T& value() & {
    RequireValue();
    return std::get<0>(state_);
  }
  const T& value() const& {
    RequireValue();
    return std::get<0>(state_);
  }
  T&& value() && { return std::move(value()); }

  T& operator*() & { return value(); }
  const T& operator*() const& { return value(); }
  T&& operator*() && { return std::move(value()); }
  T* operator->() { return &value(); }
  const T* operator->() const { return &value(); }

 private:
  void RequireValue() const {
    if (!ok()) {
      Abort(std::get<1>(state_).message);
    }
  }

  std::variant<T, Error> state_;
};

// Success, written `return {};`, or an error.
template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): `return error;` is the point.
  Result(Error error) : error_(std::move(error)) {}

  [[nodiscard]] bool ok() const { return !error_.has_value(); }

  [[nodiscard]] const Error& error() const {
    if (ok()) {
      Abort("read the error of a successful result");
    }
    return *error_;
  }

 private:
  std::optional<Error> error_;
};

using Status = Result<void>;

}  // namespace tandem

#define TANDEM_RETURN_IF_ERROR(...)                                         \
  do {                                                                      \
    if (const auto& tandem_checked = (__VA_ARGS__); !tandem_checked.ok()) { \
      return tandem_checked.error();                                        \
    }                                                                       \
  } while (false)

#define TANDEM_JOIN_EXPANDED(left, right) left##right
#define TANDEM_JOIN(left, right) TANDEM_JOIN_EXPANDED(left, right)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define TANDEM_ASSIGN_THROUGH(holder, target, ...) \
  auto holder = (__VA_ARGS__);                     \
  if (!holder.ok()) {                              \
    return holder.error();                         \
  }                                                \
  target = std::move(holder).value()
// NOLINTEND(bugprone-macro-parentheses)

// TANDEM_ASSIGN_OR_RETURN(auto text, ReadFile(path, limit));
#define TANDEM_ASSIGN_OR_RETURN(target, ...) \
  TANDEM_ASSIGN_THROUGH(TANDEM_JOIN(tandem_result_, __COUNTER__), target, __VA_ARGS__)
