#pragma once

#include <string>

#include "common/http/message.h"
#include "common/result.h"

namespace tandem::router {

// An error as OpenAI's clients expect it.
struct ApiError {
  int status = 400;
  std::string message;
  // The request's field at fault, and a name for programs. Either may be empty.
  std::string param;
  std::string code;

  // For an error from an instance, or from the way to one.
  static ApiError From(const Error& error);

  [[nodiscard]] std::string ToJson() const;
  [[nodiscard]] http::Response ToResponse() const;
};

}  // namespace tandem::router
