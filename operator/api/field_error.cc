#include "operator/api/field_error.h"

#include <fmt/core.h>

#include <cstddef>

namespace tandem::api {

std::string Describe(const FieldError& error) {
  return error.field.empty() ? error.message : error.field + ": " + error.message;
}

std::string Describe(const FieldErrors& errors) {
  // A condition's message holds 32768 bytes, and no single error comes near the difference.
  constexpr std::size_t kBudget = 16384;
  std::string text;
  for (std::size_t i = 0; i < errors.size(); ++i) {
    if (text.size() > kBudget) {
      return fmt::format("{} | and {} more", text, errors.size() - i);
    }
    text += (i == 0 ? "" : " | ") + Describe(errors[i]);
  }
  return text;
}

}  // namespace tandem::api
