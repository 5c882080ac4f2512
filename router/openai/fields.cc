#include "router/openai/fields.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "common/text.h"

namespace tandem::router {
namespace {

using nlohmann::json;

constexpr size_t kMaxNameBytes = 100;

std::string Describe(const json& value) {
  return value.is_number() ? value.dump() : fmt::format("a JSON {}", value.type_name());
}

// Some clients write every number with a fraction, so 16.0 counts.
std::optional<int64_t> ToInteger(const json& value) {
  constexpr double kLargestExact = 0x1.0p53;
  if (value.is_number_float()) {
    const double number = value.get<double>();
    const bool whole = std::trunc(number) == number && std::abs(number) <= kLargestExact;
    return whole ? std::optional<int64_t>(number) : std::nullopt;
  }
  const bool too_large = value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX;
  return value.is_number() && !too_large ? std::optional(value.get<int64_t>()) : std::nullopt;
}

}  // namespace

Fields::Fields(const json& object, std::string path, std::optional<ApiError>& error)
    : object_(object), path_(std::move(path)), error_(error) {
  if (!object.is_object() && !error_) {
    const std::string subject = path_.empty() ? "the request body" : fmt::format("'{}'", path_);
    error_ = {.message = fmt::format("{} must be a JSON object, not {}", subject, Describe(object)),
              .param = path_,
              .code = "invalid_value"};
  }
}

Fields Fields::Nested(const json& object, const std::string& name) const {
  return {object, PathOf(name), error_};
}

const json* Fields::Find(const std::string& name) {
  known_.insert(name);
  const auto found = object_.find(name);
  return found == object_.end() || found->is_null() ? nullptr : &*found;
}

std::optional<std::string> Fields::String(const std::string& name) {
  const json* value = Find(name);
  if (value != nullptr && value->is_string()) {
    return value->get<std::string>();
  }
  if (value != nullptr) {
    Refuse(name, "must be a string, not " + Describe(*value));
  }
  return std::nullopt;
}

std::string Fields::RequiredString(const std::string& name) {
  if (Find(name) == nullptr) {
    Refuse(name, "is required", "missing_required_parameter");
  }
  return String(name).value_or("");
}

std::optional<bool> Fields::Boolean(const std::string& name) {
  const json* value = Find(name);
  if (value != nullptr && value->is_boolean()) {
    return value->get<bool>();
  }
  if (value != nullptr) {
    Refuse(name, "must be true or false, not " + Describe(*value));
  }
  return std::nullopt;
}

std::optional<double> Fields::Number(const std::string& name, double lowest, double highest) {
  const json* value = Find(name);
  if (value == nullptr) {
    return std::nullopt;
  }
  if (value->is_number() && value->get<double>() >= lowest && value->get<double>() <= highest) {
    return value->get<double>();
  }
  Refuse(name,
         fmt::format("must be a number from {} to {}, not {}", lowest, highest, Describe(*value)));
  return std::nullopt;
}

std::optional<int64_t> Fields::Integer(const std::string& name, int64_t lowest, int64_t highest) {
  const json* value = Find(name);
  if (value == nullptr) {
    return std::nullopt;
  }
  if (const auto number = ToInteger(*value); number && *number >= lowest && *number <= highest) {
    return number;
  }
  Refuse(name, fmt::format("must be an integer from {} to {}, not {}", lowest, highest,
                           Describe(*value)));
  return std::nullopt;
}

void Fields::AllowOnly(const std::string& name, const char* neutral_values) {
  const json* value = Find(name);
  if (value == nullptr) {
    return;
  }
  const json neutral = json::parse(neutral_values);
  if (std::find(neutral.begin(), neutral.end(), *value) == neutral.end()) {
    Refuse(name, fmt::format("is not supported; leave it out or set it to {}", neutral[0].dump()),
           "unsupported_parameter");
  }
}

void Fields::RefuseUnknown() {
  if (!object_.is_object()) {
    return;
  }
  for (const auto& field : object_.items()) {
    if (!known_.contains(field.key()) && !field.value().is_null()) {
      Refuse(Abbreviate(field.key(), kMaxNameBytes), "is not supported", "unsupported_parameter");
      return;
    }
  }
}

void Fields::Refuse(const std::string& name, const std::string& complaint,
                    const std::string& code) {
  if (!error_) {
    error_ = {.message = fmt::format("'{}' {}", PathOf(name), complaint),
              .param = PathOf(name),
              .code = code};
  }
}

std::string Fields::PathOf(const std::string& name) const {
  return path_.empty() ? name : fmt::format("{}.{}", path_, name);
}

}  // namespace tandem::router
