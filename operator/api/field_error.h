#pragma once

#include <string>
#include <vector>

namespace tandem::api {

struct FieldError {
  // Such as "spec.decode.env[0].name".
  std::string field;
  // What is wrong, then how to fix it. One line.
  std::string message;
};

using FieldErrors = std::vector<FieldError>;

// "FIELD: MESSAGE".
std::string Describe(const FieldError& error);

// All of them on one line, short enough for a condition's message.
std::string Describe(const FieldErrors& errors);

}  // namespace tandem::api
